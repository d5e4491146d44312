# For `promtool test rules`. Each series has a value a minute.
rule_files: [rules.yaml]
tests:
  - name: a healthy cluster, in which a voter reboots
    interval: 1m
    input_series:
      - {series: 'up{job="nodeinit", instance="a"}', values: 1x40}
      - {series: 'up{job="nodeinit", instance="b"}', values: 1x20 0x4 1x14}
      - {series: 'up{job="other", instance="c"}', values: 0x40}
      - {series: 'nodeinit_leader{job="nodeinit", instance="a"}', values: 0x22 1x17}
      - {series: 'nodeinit_leader_reachable{job="nodeinit", instance="a"}', values: 1x20 0x1 1x17}
      - {series: 'nodeinit_condition{job="nodeinit", instance="a", code="VoterDown"}', values: _x21 1x4 stale}
      - {series: 'nodeinit_mirror_copies{job="nodeinit", instance="a", claim="shop/db"}', values: 2x20 1x7 2x11}
      - {series: 'nodeinit_backup_period_seconds{job="nodeinit", instance="a"}', values: 86400x40}
      - {series: 'nodeinit_backup_age_seconds{job="nodeinit", instance="a"}', values: 90000x40}
      - {series: 'nodeinit_backup_age_seconds{job="nodeinit", instance="b"}', values: 900000x40}
      - {series: 'nodeinit_volume_backup_age_seconds{job="nodeinit", instance="a"}', values: 90000x40}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[40m])', eval_time: 40m, exp_samples: []}

  - name: no target
    interval: 1m
    alert_rule_test:
      - alertname: NodeinitNotScraped
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodeinit}
            exp_annotations: {summary: "Prometheus has no target in the job nodeinit, so none of its alerts can fire."}

  - name: a lost quorum
    interval: 1m
    input_series:
      - {series: 'up{job="nodeinit", instance="b"}', values: 0x20}
      - {series: 'nodeinit_leader{job="nodeinit", instance="a"}', values: 0x20}
      - {series: 'nodeinit_leader_reachable{job="nodeinit", instance="a"}', values: 0x20}
      - {series: 'nodeinit_condition{job="nodeinit", instance="a", code="NoQuorum"}', values: 1x20}
    alert_rule_test:
      - alertname: NodeinitNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: nodeinit}
            exp_annotations: {summary: The cluster has no leader. Power its voters on.}
      - alertname: NodeinitNodeDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodeinit, instance: b}
            exp_annotations: {summary: b does not answer. Check its power and its cable.}
      - {alertname: NodeinitCondition, eval_time: 20m, exp_alerts: []}

  - name: one voter is cut off from the leader
    interval: 1m
    input_series:
      - {series: 'nodeinit_leader{job="nodeinit", instance="b"}', values: 1x20}
      - {series: 'nodeinit_condition{job="nodeinit", instance="a", code="NoQuorum"}', values: 1x20}
    alert_rule_test:
      - alertname: NodeinitCondition
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodeinit, instance: a, code: NoQuorum}
            exp_annotations: {summary: "a has NoQuorum. `nodeinit doctor` gives the cause and the remedy."}

  - name: each condition is one alert
    interval: 1m
    input_series:
      - {series: 'nodeinit_condition{job="nodeinit", instance="a", code="DiskFailing"}', values: 1x20}
      - {series: 'nodeinit_condition{job="nodeinit", instance="a", code="DiskFilling"}', values: 1x20}
    alert_rule_test:
      - alertname: NodeinitDataAtRisk
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, job: nodeinit, instance: a, code: DiskFailing}
            exp_annotations: {summary: "a has DiskFailing. `nodeinit doctor` gives the cause and the remedy."}
      - alertname: NodeinitCondition
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodeinit, instance: a, code: DiskFilling}
            exp_annotations: {summary: "a has DiskFilling. `nodeinit doctor` gives the cause and the remedy."}

  - name: one copy and old backups, through a change of leader
    interval: 1m
    input_series:
      - {series: 'nodeinit_mirror_copies{job="nodeinit", instance="a", claim="shop/db"}', values: 1x8 stale}
      - {series: 'nodeinit_mirror_copies{job="nodeinit", instance="b", claim="shop/db"}', values: _x10 1x10}
      - {series: 'nodeinit_volume_backup_age_seconds{job="nodeinit", instance="a"}', values: 259200x8 stale}
      - {series: 'nodeinit_volume_backup_age_seconds{job="nodeinit", instance="b"}', values: _x10 259200x10}
      - {series: 'nodeinit_backup_age_seconds{job="nodeinit", instance="b"}', values: 345600x20}
      - {series: 'nodeinit_backup_period_seconds{job="nodeinit", instance="b"}', values: 86400x20}
    alert_rule_test:
      - alertname: NodeinitMirrorHasOneCopy
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodeinit, claim: shop/db}
            exp_annotations: {summary: "The claim shop/db has one good copy. Bring back the other machine, or add one with room."}
      - alertname: NodeinitVolumeBackupOld
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodeinit}
            exp_annotations: {summary: "A volume has had no backup for 3d 0h 0m 0s. `nodeinit doctor` names it."}
      - alertname: NodeinitClusterBackupOld
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodeinit}
            exp_annotations: {summary: "No voter has taken a backup of the cluster's objects for 4d 0h 0m 0s."}
