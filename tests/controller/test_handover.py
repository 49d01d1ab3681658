"""A replica may pause between any two calls to the API server. No order of them may lose an alert."""

import asyncio

from inquest.controller.alerts import Alert
from inquest.controller.api import Api
from inquest.controller.events import Events
from inquest.controller.followups import FollowUps
from inquest.controller.intake import Intake
from inquest.settings.controller import ControllerSettings
from inquest.sources.kubeclient import configure
from tests.controller.support import alert

CAUSE = {"kind": "Service", "name": "inventory", "fault": "Errors", "account": "It fails.", "path": ["frontend"]}


def test_a_follow_up_that_is_merged_back_before_its_hand_over_loses_no_alert(space, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(space.cluster.kubeconfig))

    async def play(api):
        settings = ControllerSettings()
        intake, replica = Intake(settings, api), FollowUps(settings, api, Events(api, "replica"))

        async def fire(service, at):
            await intake.store(space.name, [Alert.model_validate(alert(at=at, namespace=space.name, service=service))])

        async def end(ref):
            verdict = {"phase": "Confirmed", "causes": [CAUSE], "workflow": {"finishedAt": "2000-01-01T00:00:00Z"}}
            return await api.update(await api.get(ref), lambda stored: stored.status | verdict)

        async def create_and_pause(namespace, body):
            """Meanwhile the follow-up runs, and another replica merges it back with the alert waiting once more."""
            monkeypatch.setattr(api, "create", create)
            follow_up = await create(namespace, body)

            def waiting(stored):
                triggers = stored.triggers
                triggers.alerts[0].state = "Waiting"
                return stored.status | {"triggers": triggers.wire()}

            await replica.review(await api.update(await end(follow_up.ref), waiting))
            return follow_up

        await fire("frontend", 50)
        await fire("cart", 52)
        (first,) = [stored async for stored in api.list(space.name)]
        create = api.create
        monkeypatch.setattr(api, "create", create_and_pause)
        await replica.review(await end(first.ref))

    async def main():
        api = Api(configure(None)[0])
        try:
            await play(api)
        finally:
            await api.close()

    asyncio.run(main())
    (left,) = space.all()
    assert [rule["concerns"] for rule in left["status"]["triggers"]["alerts"]] == ["frontend", "cart"]
