# Each Prometheus job is taken to be one cluster.
groups:
  - name: gossiplimit
    rules:
      - alert: GossiplimitClusterSplit
        expr: min by (job) (gossiplimit_cluster_reachable_members) < sum by (job) (gossiplimit_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Some nodes do not reach each other, so each side admits the whole limit. Check the network, -gossip-join and -gossip-key-file.
      - alert: GossiplimitRefusingForClusterFaults
        expr: sum by (job, limit) (rate(gossiplimit_decisions_total{result=~"unconfirmed|partitioned"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Requests get 503 because a strict key's home does not answer, or under on_partition deny. Look for a partition, or raise -strict-hold.
      - alert: GossiplimitMembersMissing
        expr: gossiplimit_problem{kind="members_missing"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: There are fewer members than expected. Look for a partition or dead nodes, or lower -cluster-size.
      - alert: GossiplimitNotReady
        expr: gossiplimit_problem{kind="not_ready"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The node has not caught up with its peers, or they reject its gossip key or cluster name. Check its log.
      - alert: GossiplimitHoldTooShort
        expr: gossiplimit_problem{kind="hold_too_short"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Round trips do not fit the hold, so floods can overshoot the bound. Raise -max-hold, or set it to auto.
      - alert: GossiplimitChecksDecidedAlone
        expr: rate(gossiplimit_decided_alone_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Checks keep being decided without their key's home, so floods can overshoot the bound. Look for starved nodes or a partition, and leave -max-hold at auto.
      - alert: GossiplimitHomesPassedOver
        expr: rate(gossiplimit_homes_passed_over_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Some peer keeps falling silent for over 125 ms, so checks wait that long and floods can overshoot. Look for a node that is throttled, paused or losing packets.
      - alert: GossiplimitSlowChecks
        expr: rate(gossiplimit_slow_holds_total[5m]) > 0.01 * sum without (limit, result) (rate(gossiplimit_decisions_total[5m]))
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Over 1% of checks wait for more than 2 ms. Look for a slow network, starved nodes or a flood.
      - alert: GossiplimitSyncLag
        expr: gossiplimit_problem{kind="sync_lag"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A peer is far behind on this node's counts. Look for packet loss or a starved CPU.
      - alert: GossiplimitClockSkew
        expr: gossiplimit_problem{kind="clock_skew"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Wall clocks disagree, which may misplace calendar boundaries. Check NTP.
      - alert: GossiplimitKeyTableFull
        expr: gossiplimit_problem{kind="table_full"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The key table is nearly full. Raise -max-keys if this is not a flood.
      - alert: GossiplimitPoliciesDiffer
        expr: count by (job) (count by (job, version) (gossiplimit_policy_info)) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Nodes run different policies. gossiplimit status shows which, and the odd one's log says why.
      - alert: GossiplimitBadPolicyFile
        expr: gossiplimit_problem{kind="bad_policy_file"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The policy file is refused, and the node cannot restart with it. Run gossiplimit check on it.
      - alert: GossiplimitPolicyNotInFile
        expr: gossiplimit_problem{kind="policy_not_own"} == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The policy in force is not the node's own. Bring its file up to date, or send SIGHUP.
      - alert: GossiplimitPlanSourceFailing
        expr: gossiplimit_problem{kind="plan_source_failing"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Plan lookups fail, so new clients get the default plan. Check the database.
      - alert: GossiplimitSnapshotsFailing
        expr: increase(gossiplimit_snapshots_total{result="failed"}[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Snapshots fail, so a stop of every node would lose usage. Check the state database, or the disk of -state-dir.
      - alert: GossiplimitNoNodeReady
        expr: >-
          group by (job) (last_over_time(gossiplimit_ready[1d])) unless on (job) gossiplimit_ready == 1
          or absent(last_over_time(gossiplimit_ready[1d]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No node is ready, or none is scraped. A gateway that fails open now applies no limit.
      - alert: GossiplimitMistakes
        expr: sum by (job, kind) (increase(gossiplimit_mistakes_total{kind!="unheard_notice"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Requests are served in spite of wrong input, so a limit may not apply as meant. The log says what to change.
      - alert: GossiplimitNoticesLost
        expr: sum by (job) (increase(gossiplimit_mistakes_total{kind="unheard_notice"}[30m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Usage crossed notify_at, and the notice could not be given. The log says why.
      - alert: GossiplimitNoticesUndelivered
        expr: sum by (job) (increase(gossiplimit_webhook_notices_total{outcome="retried"}[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The receiver at -notify-url keeps failing, so notices wait. Check it and the log.
      - alert: GossiplimitOtherProblem
        expr: gossiplimit_problem{kind!~"members_missing|not_ready|hold_too_short|sync_lag|clock_skew|table_full|bad_policy_file|policy_not_own|plan_source_failing|policies_differ"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The node has a lasting problem. gossiplimit status says what to change.
