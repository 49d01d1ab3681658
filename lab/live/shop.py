"""One shop in a namespace of its own, and what each step of a scenario does to it."""

import threading
import time
from dataclasses import asdict, dataclass

from lab.live import manifests
from lab.live.api import Api, Object, path
from lab.live.manifests import BACKSTAGE
from lab.shop.scenarios import Act, Scenario, Step
from lab.shop.service import ADMIN_PORT
from lab.shop.switches import SWITCHES, Switch
from lab.shop.topology import EXTERNAL, LOAD_GENERATOR, PORT, SHOP, address_variable

PACE = 0.8
"""Seconds between the starts of two pods, over all shops. Many starting at once would slow the running shops."""
_opening = threading.Lock()


@dataclass(frozen=True)
class Shop:
    api: Api
    namespace: str

    def open(self, scenario: Scenario) -> None:
        """Starts the services, and the traffic once they are ready."""
        api, targets = self.api, {step.act: step.target for step in scenario.steps}
        served = [name for name in SHOP if name != LOAD_GENERATOR]
        with _opening:
            api.create(self.namespace, manifests.namespace(self.namespace), manifests.configuration("1.20"))
            gateway = api.create(BACKSTAGE, *manifests.backstage(self.namespace))[0]["spec"]["clusterIP"]
            if bystander := targets.get(Act.OLD_CRASH_LOOP):
                api.create(self.namespace, manifests.crashing(bystander))
            for name in served:
                time.sleep(PACE)
                replicas = 3 if name == targets.get(Act.BAD_REPLICA) else 1
                api.create(
                    self.namespace, *manifests.workload(name, self.namespace, gateway=gateway, replicas=replicas)
                )
        api.wait_until_ready(self.namespace, *served)
        api.create(self.namespace, *manifests.workload(LOAD_GENERATOR, self.namespace, gateway=gateway))
        api.wait_until_ready(self.namespace, LOAD_GENERATOR)

    def close(self) -> None:
        self.api.request("DELETE", f"/api/v1/namespaces/{self.namespace}")
        for each in manifests.backstage(self.namespace):
            self.api.request(
                "DELETE", f"{path(each['apiVersion'], each['kind'], BACKSTAGE)}/{each['metadata']['name']}"
            )

    def do(self, step: Step, intensity: float = 1.0) -> None:
        name = step.target
        match step.act:
            case Act.SWITCH:
                self._switch(name, SWITCHES[step.value].at(intensity))
            case Act.BAD_REPLICA:
                self._switch(name, Switch(name, errors=intensity, message="cannot read the index: input/output error"))
            case Act.EXTERNAL_FAILS:
                outage = Switch(EXTERNAL, errors=intensity, status=503)
                Shop(self.api, BACKSTAGE)._switch(f"{self.namespace}-paygate", outage)
            case Act.TRAFFIC:
                self._control(name, {"traffic": step.amount})
            case Act.BREAK_SELECTOR:
                self._edit_service(name, {"selector": {"app": f"{name}-v2"}})
            case Act.BREAK_TARGET_PORT:
                self._edit_service(name, {"ports": [{"port": PORT, "targetPort": PORT + 10}]})
            case Act.SCALE_TO_ZERO:
                self._edit(name, {"replicas": 0})
            case Act.KILL_COLLECTOR:
                Shop(self.api, BACKSTAGE)._edit(f"{self.namespace}-collector", {"replicas": 0})
            case Act.BAD_IMAGE:
                self._replace(name, {"image": f"{manifests.IMAGE}-2"})
            case Act.BAD_ADDRESS:
                misspelt = f"{step.value[:3]}{step.value[4:]}:{PORT}"
                self._replace(name, {"env": [{"name": address_variable(step.value), "value": misspelt}]})
            case Act.MEMORY_LIMIT:
                self._replace(name, {"resources": {"limits": {"memory": f"{step.amount:g}Mi"}}})
            case Act.CPU_LIMIT:
                self._replace(name, {"resources": {"limits": {"cpu": str(step.amount)}}})
            case Act.BREAK_READINESS:
                self._replace(name, {"readinessProbe": {"httpGet": {"path": "/ready"}}})
            case Act.ROLLOUT:
                self._edit(name, _template(name, {"env": [{"name": "RELEASE", "value": "2"}]}))
            case Act.BAD_CONFIG:
                self.api.patch("v1", "ConfigMap", self.namespace, name, manifests.configuration("1,35"))
            case Act.OLD_CRASH_LOOP:
                pass  # It began when the shop opened.

    def heal(self, step: Step) -> None:
        """Turns a step's switch off."""
        self._control(step.target, {"switch": None})

    def _switch(self, name: str, switch: Switch) -> None:
        self._control(name, {"switch": asdict(switch)})

    def _control(self, name: str, order: Object) -> None:
        """Tells the first of the workload's pods."""
        pod = self.api.items("v1", "Pod", self.namespace, labelSelector=f"app={name}")[0]["metadata"]["name"]
        self.api.request("POST", f"{path('v1', 'Pod', self.namespace)}/{pod}:{ADMIN_PORT}/proxy/control", order)

    def _edit_service(self, name: str, spec: Object) -> None:
        self.api.patch("v1", "Service", self.namespace, name, {"spec": spec})

    def _edit(self, name: str, spec: Object) -> None:
        self.api.patch("apps/v1", "Deployment", self.namespace, name, {"spec": spec})

    def _replace(self, name: str, container: Object) -> None:
        """A rollout that stops the old pod first. With a surge, a pod that never gets ready would harm nobody."""
        strategy = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
        self._edit(name, {"strategy": strategy, **_template(name, container)})


def _template(name: str, container: Object) -> Object:
    return {"template": {"spec": {"containers": [{"name": name, **container}]}}}
