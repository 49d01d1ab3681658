"""Redis."""

from lab.stack.evidence import log, rise, span, state
from lab.stack.scenario import scenario
from lab.stack.shop import Shop


@scenario(
    "redis",
    "OutOfMemory",
    faults=["Errors", "MemoryLeak"],
    why=r"maxmemory",
    evidence=[log("orders", "maxmemory"), rise("redis", "cache_memory_of_limit")],
)
def redis_maxmemory(shop: Shop) -> None:
    """Redis fills up to maxmemory under noeviction, so nothing can be queued."""
    shop.redis("EVAL", "for i = 1, 400 do redis.call('SET', 'export:' .. i, string.rep('x', 100000)) end", "0")


@scenario(
    "redis",
    "ScaledToZero",
    why=r"zero|0 replicas",
    evidence=[state("Deployment", "redis", '"replicas": ?0'), log("catalog", "cache unavailable")],
)
def redis_down(shop: Shop) -> None:
    """Redis is scaled to zero."""
    shop.kubectl("scale", "deployment/redis", "--replicas=0")


@scenario(
    "redis",
    "Unreachable",
    faults=["Latency"],
    why=r"(?i)time(d )?out|no answer|not answer|hang",
    evidence=[log("catalog", "Timeout reading"), span("catalog", "db_system = 'redis' AND duration > 0.9")],
)
def redis_hangs(shop: Shop) -> None:
    """Redis accepts connections and answers nothing."""
    shop.redis("CLIENT", "PAUSE", "900000", "ALL")


@scenario(
    "redis",
    "CacheMisses",
    culprits=["export", "catalog"],
    why=r"(?i)miss|evict|hit rat",
    alert="HighLatency",
    symptom="latency is high",
    before=lambda shop: shop.redis("CONFIG", "SET", "maxmemory-policy", "volatile-ttl"),
    evidence=[
        rise("redis", "cache_miss_ratio"),
        span("catalog", "statement LIKE '%GROUP BY%'"),
        state("Job", "export"),
    ],
)
def cache_misses(shop: Shop) -> None:
    """An export Job fills Redis, which evicts the bestsellers, so PostgreSQL computes them for each request."""
    write = "for i = 1, 3 do redis.call('SETEX', 'export:' .. redis.call('INCR', 'n'), 86400, string.rep('x', 2e5)) end"
    shop.job("export", "sh", "-c", f'redis-cli -h redis -r -1 -i 0.2 EVAL "{write}" 0 >/dev/null')
