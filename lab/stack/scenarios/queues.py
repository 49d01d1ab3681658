"""Celery on Redis, and Kafka. Users feel none of these."""

from lab.stack.evidence import log, rise, span, state
from lab.stack.scenario import scenario
from lab.stack.shop import Shop

CELERY = {"alert": "QueueGrowing", "service": "worker", "symptom": "the celery queue is growing"}
KAFKA = {"alert": "ConsumerLag", "service": "fulfilment", "symptom": "the lag is growing", "parts": ["kafka"]}
QUEUE, LAG = rise("redis", "queue_length"), rise("kafka", "queue_length")


@scenario(
    "worker", "QueueBacklog", faults=["BehaviourChange", "Other"], why=r"queue|stopped", evidence=[QUEUE], **CELERY
)
def worker_stuck(shop: Shop) -> None:
    """The worker deadlocks without a word."""
    shop.users.checkout(name="")


@scenario(
    "worker",
    "QueueBacklog",
    why=r"UnicodeEncodeError|could not render",
    evidence=[QUEUE, log("worker", "UnicodeEncodeError")],
    **CELERY,
)
def worker_poisoned(shop: Shop) -> None:
    """The worker retries one receipt for ever, as the name is not ASCII."""
    shop.users.checkout(name="Zoë")


@scenario(
    "fulfilment",
    "ScaledToZero",
    faults=["QueueBacklog"],
    why=r"zero|0 replicas|stopped",
    evidence=[LAG, state("Deployment", "fulfilment", '"replicas": ?0')],
    **KAFKA,
)
def consumer_stopped(shop: Shop) -> None:
    """Kafka's consumer is scaled to zero."""
    shop.kubectl("scale", "deployment/fulfilment", "--replicas=0")


@scenario(
    "fulfilment",
    "QueueBacklog",
    faults=["BadRollout", "Latency"],
    why=r"1\.5\.0|slow",
    evidence=[LAG, span("fulfilment", "duration > 3"), state("Deployment", "fulfilment", r"1\.5\.0")],
    **KAFKA,
)
def consumer_slow(shop: Shop) -> None:
    """fulfilment 1.5.0 takes four seconds for a message."""
    shop.release("fulfilment", "1.5.0")


@scenario(
    "fulfilment",
    "QueueBacklog",
    why=r"ValueError|invalid literal|could not process",
    evidence=[LAG, log("fulfilment", "invalid literal")],
    **KAFKA,
)
def consumer_poisoned(shop: Shop) -> None:
    """Kafka's consumer retries one message for ever, as its quantity is a word."""
    shop.users.checkout(quantity="two")


@scenario(
    "republish",
    "TrafficSurge",
    culprits=["kafka"],
    faults=["QueueBacklog"],
    why=r"republish|flood|produc|publish|arriv",
    evidence=[LAG, state("Job", "republish"), span("republish", "kind = 'producer'")],
    **KAFKA,
)
def queue_flood(shop: Shop) -> None:
    """A Job publishes twice as fast as the healthy consumer can work."""
    shop.job("republish", "python3", "republish.py")
