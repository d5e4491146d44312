# Alerting rules for nodeinit's metrics. They expect the job "nodeinit"; docs/monitoring.md says how to load them.
# The daemon decides what is wrong, so most rules only pass its conditions on. Each waits out a planned reboot.
groups:
  - name: nodeinit
    rules:
      - alert: NodeinitNotScraped
        expr: absent(up{job="nodeinit"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Prometheus has no target in the job nodeinit, so none of its alerts can fire.

      - alert: NodeinitNodeDown
        expr: up{job="nodeinit"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Check its power and its cable."

      - alert: NodeinitNoLeader
        expr: max by (job) (nodeinit_leader) == 0 and max by (job) (nodeinit_leader_reachable) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The cluster has no leader. Power its voters on.

      - alert: NodeinitDataAtRisk
        expr: nodeinit_condition{code=~"DiskFailing|DiskFull|DiskUnusable|EtcdDiverged|EtcdFull|MirrorUnavailable|VolumeLost|VolumesFull|VolumesStale"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has {{ $labels.code }}. `nodeinit doctor` gives the cause and the remedy."

      # This takes every other code, also one of a later release, but for those that a rule of their own tells.
      - alert: NodeinitCondition
        expr: >-
          nodeinit_condition{
            code!~"DiskFailing|DiskFull|DiskUnusable|EtcdDiverged|EtcdFull|MirrorUnavailable|VolumeLost|VolumesFull|VolumesStale",
            code!~"BackupOld|MirrorDegraded|NoQuorum"
          }
          or nodeinit_condition{code="NoQuorum"} and on (job) nodeinit_leader == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $labels.code }}. `nodeinit doctor` gives the cause and the remedy."

      # What only the leader knows is taken without its instance, so that a change of leader does not start the wait again.
      - alert: NodeinitMirrorHasOneCopy
        expr: min by (job, claim) (last_over_time(nodeinit_mirror_copies[2m])) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The claim {{ $labels.claim }} has one good copy. Bring back the other machine, or add one with room."

      - alert: NodeinitVolumeBackupOld
        expr: max by (job) (last_over_time(nodeinit_volume_backup_age_seconds[2m])) > 2 * max by (job) (nodeinit_backup_period_seconds > 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A volume has had no backup for {{ $value | humanizeDuration }}. `nodeinit doctor` names it."

      - alert: NodeinitClusterBackupOld
        expr: min by (job) (nodeinit_backup_age_seconds) > 2 * max by (job) (nodeinit_backup_period_seconds > 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No voter has taken a backup of the cluster's objects for {{ $value | humanizeDuration }}."
