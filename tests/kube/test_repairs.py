from tests.kube.world import NOW, World


def test_what_was_created_or_suspended_can_be_a_fix_but_is_no_trigger():
    w = World()
    pod = w["Deployment", "cart"]["spec"]["template"]["spec"]
    pod["containers"][0]["envFrom"] = [{"configMapRef": {"name": "rates"}}]
    pod["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    w.add("Service", "db", 50, spec=w["Service", "db"]["spec"])
    w.add("ConfigMap", "rates", 40)
    w.add("ConfigMap", "unused", 35)
    w.add("PersistentVolumeClaim", "data", 30)
    w.add("Job", "backfill")
    w.edit("Job", "backfill", 20, suspend=True)
    cluster = w.cluster()
    assert [(each.statement, *each.services) for each in cluster.fixes() if each.time > NOW - 60] == [
        ("Service db was created", "db"),
        ("ConfigMap rates was created", "cart"),
        ("PersistentVolumeClaim data was created", "cart"),
        ("Job backfill was suspended", "backfill"),
    ]
    assert cluster.changes() == []
