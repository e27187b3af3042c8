# Prometheus rules for the keeper's metrics. For the Prometheus Operator, put `groups` in a PrometheusRule's spec.
groups:
  - name: rayops
    rules:
      - alert: RayNotReady
        expr: rayops_keeper_record_state{state="NotReady"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} has not been Ready for 15 minutes"
      - alert: RayJobFailed
        expr: time() - rayops_keeper_last_job_end_time_seconds{outcome="failed"} < 12 * 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} has failed: {{ $labels.cause }}"
      # For a daily schedule. The metric is 0 until the first success, and until then RayJobFailed tells of trouble.
      - alert: RayCronJobOverdue
        expr: >-
          time() - rayops_keeper_last_success_time_seconds > 26 * 3600 and rayops_keeper_last_success_time_seconds > 0
          unless ignoring(state) rayops_keeper_record_state{state="Suspended"}
        labels: {severity: warning}
        annotations:
          summary: "RayCronJob {{ $labels.name }} has had no success for 26 hours"
      - alert: RayChangeFailed
        expr: rayops_keeper_change_failed == 1
        labels: {severity: warning}
        annotations:
          summary: "The last change of {{ $labels.kind }} {{ $labels.name }} has failed"
      - alert: RayRolledBack
        expr: time() - rayops_keeper_last_rollback_time_seconds < 3 * 3600
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} has gone back to an earlier revision"
      - alert: RayOutOfMemory
        expr: time() - rayops_keeper_last_incident_time_seconds{reason=~"OOMKilled|OOMKilledByRay"} < 3600
        labels: {severity: warning}
        annotations:
          summary: "Something in {{ $labels.kind }} {{ $labels.name }} was killed for memory"
      - alert: RayCrashLoop
        expr: changes(rayops_keeper_last_incident_time_seconds{reason="Crashed"}[30m]) >= 3
        labels: {severity: critical}
        annotations:
          summary: "Containers of {{ $labels.kind }} {{ $labels.name }} keep crashing"
      # A keeper leaves when it has nothing to keep, so this looks only at one that is there and does not answer.
      - alert: RayKeeperDown
        expr: up{job="rayops-keeper"} == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The keeper in namespace {{ $labels.namespace }} does not answer"
