# Prometheus alert rules for Fragline, scraped as the job "fragline". Fit the limits to your fleet.
groups:
  - name: fragline
    rules:
      - alert: FraglineDown
        expr: up{job="fragline"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} does not answer."}

      - alert: FraglineServiceDown
        expr: max by (service) (fragline_service_up) == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No scheduler reaches the {{ $labels.service }}. See /readyz."}

      - alert: FraglineFailsRequests
        expr: sum by (code) (rate(fragline_refusals_total{code=~"unavailable|internal_error"}[5m])) > 0.1
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Requests fail with {{ $labels.code }}. The log has the cause."}

      - alert: FraglineDiskFillsUp
        expr: predict_linear(fragline_data_free_bytes[1h], 6 * 3600) < 0
        for: 30m
        labels: {severity: page}
        annotations: {summary: "The data folder of {{ $labels.instance }} is full within 6 hours."}

      - alert: FraglineConsumerIsBehind
        expr: max by (consumer) (fragline_consumer_lag_events) > 5000
        for: 5m
        labels: {severity: page}
        annotations: {summary: "The {{ $labels.consumer }} is {{ $value }} events behind."}

      - alert: FraglineLiveWorkWaits
        expr: max by (lane) (fragline_queued_tasks{priority="live"}) > 100
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Tasks wait for {{ $labels.lane }}. Add workers, or raise its max_concurrency."}

      - alert: FraglineEndpointFails
        expr: sum by (endpoint_id, code) (rate(fragline_endpoint_errors_total[5m])) > 0.05
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "The endpoint {{ $labels.endpoint_id }} fails with {{ $labels.code }}."}

      - alert: FraglineRunsFail
        expr: sum(rate(fragline_runs_total{status="failed"}[30m])) / sum(rate(fragline_runs_total[30m])) > 0.1
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "{{ $value | humanizePercentage }} of runs fail."}

      - alert: FraglineRefusesMedia
        expr: sum by (code) (rate(fragline_refusals_total{code=~"digest_mismatch|invalid_mp4|fragment_conflict"}[15m])) > 0.05
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "Uploads are refused with {{ $labels.code }}. The log names the files."}

      # Single cameras lose their link all the time, so this looks at the share.
      - alert: FraglineUploadsStandStill
        expr: |
          max(fragline_stale_uploads{over_seconds="600"}) - max(fragline_stale_uploads{over_seconds="3600"})
            > 5 + 0.5 * max(fragline_open_uploads)
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "Most open uploads have stopped within the last hour."}

      - alert: FraglineWebhooksPileUp
        expr: max(fragline_pending_deliveries) > 1000
        for: 30m
        labels: {severity: ticket}
        annotations: {summary: "{{ $value }} webhook deliveries are unsent."}
