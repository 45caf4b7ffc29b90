# For promtool test rules. Each fault begins after 30 minutes of health.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'gossiplimit_cluster_reachable_members{job="api",instance="a"}', values: 2x30 1x90}
      - {series: 'gossiplimit_ready{job="api",instance="a"}', values: 1x121}
      - {series: 'gossiplimit_ready{job="api",instance="b"}', values: 1x121}
    alert_rule_test:
      - {alertname: GossiplimitClusterSplit, eval_time: 33m}
      - alertname: GossiplimitClusterSplit
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, severity: critical}
            exp_annotations:
              summary: Some nodes do not reach each other, so each side admits the whole limit. Check the network, -gossip-join and -gossip-key-file.
  - interval: 1m
    input_series:
      - {series: 'gossiplimit_decisions_total{job="api",instance="a",limit="login",result="unconfirmed"}', values: 0x30 5+5x90}
      - {series: 'gossiplimit_decisions_total{job="api",instance="a",limit="api",result="limited"}', values: 0+5x121}
    alert_rule_test:
      - {alertname: GossiplimitRefusingForClusterFaults, eval_time: 33m}
      - alertname: GossiplimitRefusingForClusterFaults
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, limit: login, severity: critical}
            exp_annotations:
              summary: Requests get 503 because a strict key's home does not answer, or under on_partition deny. Look for a partition, or raise -strict-hold.
  - interval: 1m
    input_series:
      - {series: 'gossiplimit_problem{job="api",instance="a",kind="members_missing"}', values: 0x30 1x90}
    alert_rule_test:
      - {alertname: GossiplimitMembersMissing, eval_time: 33m}
      - alertname: GossiplimitMembersMissing
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, instance: a, kind: members_missing, severity: warning}
            exp_annotations:
              summary: There are fewer members than expected. Look for a partition or dead nodes, or lower -cluster-size.
  - interval: 1m
    input_series:
      - {series: 'gossiplimit_problem{job="api",instance="a",kind="not_ready"}', values: 0x30 1x90}
    alert_rule_test:
      - {alertname: GossiplimitNotReady, eval_time: 33m}
      - alertname: GossiplimitNotReady
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, instance: a, kind: not_ready, severity: warning}
            exp_annotations:
              summary: The node has not caught up with its peers, or they reject its gossip key or cluster name. Check its log.
  - interval: 1m
    input_series:
      - {series: 'gossiplimit_problem{job="api",instance="a",kind="hold_too_short"}', values: 0x30 1x90}
    alert_rule_test:
      - {alertname: GossiplimitHoldTooShort, eval_time: 33m}
      - alertname: GossiplimitHoldTooShort
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, instance: a, kind: hold_too_short, severity: warning}
            exp_annotations:
              summary: Round trips do not fit the hold, so floods can overshoot the bound. Raise -max-hold, or set it to auto.
  - interval: 1m
    input_series:
      - {series: 'gossiplimit_problem{job="api",instance="a",kind="sync_lag"}', values: 0x30 1x90}
    alert_rule_test:
      - {alertname: GossiplimitSyncLag, eval_time: 33m}
      - alertname: GossiplimitSyncLag
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, instance: a, kind: sync_lag, severity: warning}
            exp_annotations:
              summary: A peer is far behind on this node's counts. Look for packet loss or a starved CPU.
  - interval: 1m
    input_series:
      - {series: 'gossiplimit_problem{job="api",instance="a",kind="clock_skew"}', values: 0x30 1x90}
    alert_rule_test:
      - {alertname: GossiplimitClockSkew, eval_time: 33m}
      - alertname: GossiplimitClockSkew
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, instance: a, kind: clock_skew, severity: warning}
            exp_annotations:
              summary: Wall clocks disagree, which may misplace calendar boundaries. Check NTP.
  - interval: 1m
    input_series:
      - {series: 'gossiplimit_problem{job="api",instance="a",kind="table_full"}', values: 0x30 1x90}
    alert_rule_test:
      - {alertname: GossiplimitKeyTableFull, eval_time: 33m}
      - alertname: GossiplimitKeyTableFull
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, instance: a, kind: table_full, severity: warning}
            exp_annotations:
              summary: The key table is nearly full. Raise -max-keys if this is not a flood.
  - interval: 1m
    input_series:
      - {series: 'gossiplimit_policy_info{job="api",instance="a",version="x"}', values: 1x121}
      - {series: 'gossiplimit_policy_info{job="api",instance="b",version="x"}', values: 1x121}
      - {series: 'gossiplimit_policy_info{job="api",instance="c",version="y"}', values: _x31 1x90}
    alert_rule_test:
      - {alertname: GossiplimitPoliciesDiffer, eval_time: 33m}
      - alertname: GossiplimitPoliciesDiffer
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, severity: warning}
            exp_annotations:
              summary: Nodes run different policies. gossiplimit status shows which, and the odd one's log says why.
  - interval: 1m
    input_series:
      - {series: 'gossiplimit_problem{job="api",instance="a",kind="bad_policy_file"}', values: 0x30 1x90}
    alert_rule_test:
      - {alertname: GossiplimitBadPolicyFile, eval_time: 33m}
      - alertname: GossiplimitBadPolicyFile
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, instance: a, kind: bad_policy_file, severity: warning}
            exp_annotations:
              summary: The policy file is refused, and the node cannot restart with it. Run gossiplimit check on it.
  - interval: 1m
    input_series:
      - {series: 'gossiplimit_problem{job="api",instance="a",kind="policy_not_own"}', values: 0x30 1x90}
    alert_rule_test:
      - {alertname: GossiplimitPolicyNotInFile, eval_time: 33m}
      - alertname: GossiplimitPolicyNotInFile
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, instance: a, kind: policy_not_own, severity: info}
            exp_annotations:
              summary: The policy in force is not the node's own. Bring its file up to date, or send SIGHUP.
  - interval: 1m
    input_series:
      - {series: 'gossiplimit_problem{job="api",instance="a",kind="plan_source_failing"}', values: 0x30 1x90}
    alert_rule_test:
      - {alertname: GossiplimitPlanSourceFailing, eval_time: 33m}
      - alertname: GossiplimitPlanSourceFailing
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, instance: a, kind: plan_source_failing, severity: warning}
            exp_annotations:
              summary: Plan lookups fail, so new clients get the default plan. Check the database.
  - interval: 1m
    input_series:
      - {series: 'gossiplimit_snapshots_total{job="api",instance="a",result="failed"}', values: 0x30 2+2x90}
      - {series: 'gossiplimit_snapshots_total{job="api",instance="a",result="written"}', values: 0+2x121}
    alert_rule_test:
      - {alertname: GossiplimitSnapshotsFailing, eval_time: 33m}
      - alertname: GossiplimitSnapshotsFailing
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, instance: a, result: failed, severity: warning}
            exp_annotations:
              summary: Snapshots fail, so a stop of every node would lose usage. Check the state database, or the disk of -state-dir.
  # One crash, at 5 minutes, is no reason for the first two.
  - interval: 1m
    input_series:
      - {series: 'gossiplimit_decided_alone_total{job="api",instance="a"}', values: 0x4 50x25 55+5x90}
      - {series: 'gossiplimit_homes_passed_over_total{job="api",instance="a"}', values: 0x4 1x25 2+1x90}
      - {series: 'gossiplimit_slow_holds_total{job="api",instance="a"}', values: 0+9x30 300+30x90}
      - {series: 'gossiplimit_decisions_total{job="api",instance="a",limit="api",result="allowed"}', values: 0+600x121}
      - {series: 'gossiplimit_decisions_total{job="api",instance="a",limit="api",result="limited"}', values: 0+400x121}
    alert_rule_test:
      - {alertname: GossiplimitChecksDecidedAlone, eval_time: 21m}
      - alertname: GossiplimitChecksDecidedAlone
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, instance: a, severity: warning}
            exp_annotations:
              summary: Checks keep being decided without their key's home, so floods can overshoot the bound. Look for starved nodes or a partition, and leave -max-hold at auto.
      - {alertname: GossiplimitHomesPassedOver, eval_time: 21m}
      - alertname: GossiplimitHomesPassedOver
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, instance: a, severity: warning}
            exp_annotations:
              summary: Some peer keeps falling silent for over 125 ms, so checks wait that long and floods can overshoot. Look for a node that is throttled, paused or losing packets.
      - {alertname: GossiplimitSlowChecks, eval_time: 21m}
      - alertname: GossiplimitSlowChecks
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, instance: a, severity: info}
            exp_annotations:
              summary: Over 1% of checks wait for more than 2 ms. Look for a slow network, starved nodes or a flood.
  - interval: 1m
    input_series:
      - {series: 'gossiplimit_ready{job="api",instance="a"}', values: 1x30 stale}
      - {series: 'gossiplimit_ready{job="api",instance="b"}', values: 1x30 0x90}
      - {series: 'gossiplimit_ready{job="web",instance="a"}', values: 1x121}
    alert_rule_test:
      - {alertname: GossiplimitNoNodeReady, eval_time: 29m}
      - alertname: GossiplimitNoNodeReady
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, severity: critical}
            exp_annotations:
              summary: No node is ready, or none is scraped. A gateway that fails open now applies no limit.
  - interval: 1m
    input_series:
      - {series: 'gossiplimit_mistakes_total{job="api",instance="a",kind="untrusted_proxy"}', values: 0x80 1x40}
    alert_rule_test:
      - {alertname: GossiplimitMistakes, eval_time: 29m}
      - alertname: GossiplimitMistakes
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, kind: untrusted_proxy, severity: warning}
            exp_annotations:
              summary: Requests are served in spite of wrong input, so a limit may not apply as meant. The log says what to change.
  - interval: 1m
    input_series:
      - {series: 'gossiplimit_mistakes_total{job="api",instance="a",kind="unheard_notice"}', values: 0x80 1x40}
    alert_rule_test:
      - {alertname: GossiplimitNoticesLost, eval_time: 29m}
      - alertname: GossiplimitNoticesLost
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, severity: critical}
            exp_annotations:
              summary: Usage crossed notify_at, and the notice could not be given. The log says why.
  - interval: 1m
    input_series:
      - {series: 'gossiplimit_webhook_notices_total{job="api",instance="a",outcome="retried"}', values: 0x30 1+1x90}
    alert_rule_test:
      - {alertname: GossiplimitNoticesUndelivered, eval_time: 29m}
      - alertname: GossiplimitNoticesUndelivered
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, severity: warning}
            exp_annotations:
              summary: The receiver at -notify-url keeps failing, so notices wait. Check it and the log.
  - interval: 1m
    input_series:
      - {series: 'gossiplimit_problem{job="api",instance="a",kind="members_silent"}', values: 0x30 1x90}
      - {series: 'gossiplimit_problem{job="api",instance="a",kind="sync_lag"}', values: 0x30 1x90}
    alert_rule_test:
      - {alertname: GossiplimitOtherProblem, eval_time: 29m}
      - alertname: GossiplimitOtherProblem
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: api, instance: a, kind: members_silent, severity: warning}
            exp_annotations:
              summary: The node has a lasting problem. gossiplimit status says what to change.
