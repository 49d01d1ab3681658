# Ways in which things break, the most specific first. catalog/mechanisms.py says what each field means.
#
# An entry applies if a new error matches its `text`, or one of its `signals` shows, or all of its `facts` hold; and if
# all that it lists under `when` holds too. mechanism/facts.py has the facts.
mechanisms:
  # Databases
  - fault: DatabaseReadOnly
    says: refuses writes
    side: callee
    kind: db
    text: ['read-?only (sql )?transaction', 'ReadOnlySqlTransaction', '--(super-)?read-only option', 'not writable primary']
    signals: [{metric: db_read_only, above: 0.5}]
  - fault: DatabaseReadOnly
    says: refuses writes
    side: callee
    kind: cache
    text: ["READONLY You can't write", "can't write against a read only replica", '\bMISCONF\b']
  - fault: ConnectionsExhausted
    says: accepts no more connections
    side: callee
    kind: db
    shared: true
    text: ['too many (clients|connections)', 'connection slots are reserved', 'max_user_connections', 'no more connections allowed']
    signals: [{metric: db_connections_of_limit, above: 0.9}]
  - fault: ConnectionsExhausted
    says: accepts no more connections
    side: callee
    kind: cache
    shared: true
    text: ['max number of clients reached']
    signals: [{metric: cache_connections_of_limit, above: 0.9}]
  - fault: LockContention
    meaning: Statements wait for a lock that another session holds.
    says: makes statements wait for a lock
    runbook: locks
    side: callee
    kind: db
    shared: true
    holds_up_callers: true
    text: ['lock (wait )?timeout', 'deadlock (detected|found)', 'could not obtain lock', 'still waiting for \w+Lock', 'LockNotAvailable']
    signals: [db_lock_waits, db_deadlocks, db_exclusive_locks]
  - fault: CredentialsRejected
    says: has its login rejected
    side: caller
    text: ['password authentication failed', 'access denied for user', 'WRONGPASS', 'invalid username-password', 'NOAUTH', 'authentication required', 'ACCESS_REFUSED', 'SaslAuthenticationException', 'is not permitted to log in', 'no pg_hba.conf entry']
  - fault: ReplicaLag
    meaning: A replica is behind its primary, so reads from it are stale.
    says: lags behind its primary
    runbook: replicas
    misleads_callers: true
    signals: [replica_lag]

  # Caches
  - fault: OutOfMemory
    says: has reached its memory limit and refuses writes
    runbook: caches
    side: callee
    kind: cache
    text: ['maxmemory', 'OOM command not allowed', 'out of memory storing object']
  - fault: CacheMisses
    meaning: A cache has more cache misses, which overload its backing store.
    says: has more cache misses, which overload its backing store
    runbook: caches
    shared: true
    holds_up_callers: true
    signals: [{metric: cache_miss_ratio, unless_falls: cache_commands}, {metric: cache_evictions, times: 5}]
    when: [covered_for]

  # Between services
  - fault: CertificateInvalid
    says: has a certificate that its clients reject
    side: callee
    text: ['x509: ', 'certificate.verify.failed', 'certificate (has )?expired', 'cert_has_expired', 'PKIX path', 'self.signed.cert', 'unable to verify the first certificate']
  - fault: RateLimited
    meaning: The culprit refuses calls that exceed its rate limit.
    says: limits the rate of requests
    runbook: rate-limits
    side: callee
    text: ['\b429\b.{0,40}too many requests', '(status|code|answered|returned|HTTP)\W{0,3}429\b', 'TooManyRequests', 'rate.?limit(ed| exceeded| reached)', 'ThrottlingException']
  - {fault: RateLimited, says: limits the rate of requests, text: ['limiting (requests|connections)\b.{0,40}by zone']}
  - fault: CredentialsRejected
    says: makes or receives calls that fail authentication
    runbook: credentials
    side: caller
    text: ['(status|code|answered|returned|HTTP)\W{0,3}(40[13]|UNAUTHENTICATED|PERMISSION_DENIED)\b', '\b40[13]\b.{0,20}(unauthorized|forbidden)', 'invalid api.?key']
  - fault: DnsFailure
    says: fails to resolve names that exist
    facts: [lookups_fail]
  - fault: WrongAddress
    says: calls a host name that does not exist
    facts: [unknown_host]

  # Inside a service
  - fault: PoolExhausted
    meaning: The service has used up its own connection pool, while the server has room.
    says: has used up its own connection pool
    runbook: pools
    side: caller
    fills_when_waiting: true
    text: ['QueuePool limit', 'connection is not available, request timed out', 'pool (is )?exhausted', 'PoolTimeout', 'timeout exceeded when trying to connect', 'could not obtain a connection from the pool', 'timeout (waiting for|acquiring) (a |idle )?(connection|object)', 'prior to obtaining a connection from the pool']
    signals: [pool_waiting, pool_timeouts]
  - fault: FileDescriptorsExhausted
    says: has run out of file descriptors
    runbook: pools
    side: caller
    text: ['too many open files', '\bEMFILE\b']
    signals: [{metric: open_files_of_limit, above: 0.9}]
  - fault: DiskFull
    says: has run out of disk space
    text: ['no space left on device', '\bENOSPC\b']
    signals: [{metric: volume_of_limit, above: 0.95}, {metric: inodes_of_limit, above: 0.95}]
  - fault: TimeoutTooShort
    meaning: A caller times out on a dependency whose latency is normal.
    says: times out on a dependency whose latency is normal
    runbook: timeouts
    from_change: true
    facts: [gives_up]

  # Queues
  - {fault: QueueBacklog, meaning: A queue grows faster than it is consumed., runbook: queues, says: sends more messages than the consumer can take, facts: [backlog, more_calls]}
  - {fault: QueueBacklog, runbook: queues, says: 'fails on a message again and again (a poison message), so its queue grows', facts: [backlog, throws, not_consuming]}
  - {fault: QueueBacklog, runbook: queues, says: has stopped consuming its queue, facts: [backlog, not_consuming]}
  - {fault: QueueBacklog, runbook: queues, says: consumes its queue too slowly, facts: [behind_queue]}

  # Time and resources
  - fault: ExcessQueries
    says: runs many more statements for each request
    runbook: queries
    from_change: true
    facts: [more_calls, statement]
  - fault: RetryStorm
    says: retries failed calls many times for each request
    runbook: timeouts
    from_change: true
    facts: [more_calls, calls_fail]
  - fault: Latency
    says: makes many more calls for each request
    runbook: timeouts
    from_change: true
    facts: [more_calls]
  - fault: SlowQuery
    meaning: One statement has become slow, while the others have not.
    says: has become slow on one statement
    runbook: queries
    shared: true
    facts: [slow, statement, one_operation, only_waits]
  - fault: MemoryLeak
    says: keeps taking more memory
    facts: [memory_runs_short]
  - fault: GcPauses
    says: stalls to collect garbage
    signals: [gc_time, {metric: heap_of_limit, above: 0.95}]
    facts: [logs_pauses]
    when: [slow]
  - fault: CpuThrottled
    says: is throttled by its CPU limit
    facts: [cpu_limit_too_low]
  - fault: CpuSaturation
    says: uses far more CPU than its traffic explains
    shared: true
    facts: [cpu_fits]
  - fault: WorkersBusy
    says: has all of its workers busy, so requests wait for one
    runbook: pools
    fills_when_waiting: true
    text: ['max_children', 'worker_connections are not enough', 'MaxRequestWorkers', 'RejectedExecutionException', 'thread pool (is )?(exhausted|starv)', 'no (free|idle) workers?']
    signals: [{metric: workers_of_limit, above: 0.9}]
    facts: [queueing]
  - fault: BadReplica
    says: has one bad replica
    from_change: true
    facts: [one_pod]
  - fault: PacketLoss
    says: loses packets
    signals: [tcp_retransmit_ratio]
    when: [slow]
  - fault: Latency
    says: keeps statements running for long
    runbook: locks
    shared: true
    holds_up_callers: true
    signals: [{metric: db_active_connections, times: 5}]
  - fault: NetworkDelay
    says: is behind a slow network
    facts: [in_transit]

  - fault: Errors
    says: gives answers that its callers fail on
    from_change: true
    facts: [misleads]

  # The general names say where and how it hurts, and not why.
  - {fault: Unreachable, says: does not answer, from_change: true, facts: [silent]}
  - {fault: Errors, says: fails requests, from_change: true, facts: [failing]}
  - {fault: Latency, says: is slow, from_change: true, facts: [slow]}
  - {fault: BehaviourChange, says: leaves its requests unfinished, from_change: true, facts: [skips_steps]}
  - {fault: Other, says: has changed, facts: [anything]}
