# Each alert but the first is a cause that `baton console CONFIG -c why` explains, with its evidence and what to change.
groups:
  - name: baton
    rules:
      - alert: BatonDown
        expr: up{job="baton"} == 0
        for: 15s
        labels: {severity: critical}
        annotations: {summary: "`baton up` does not answer."}
      - alert: BatonFrozen
        expr: baton_diagnosis{cause="frozen"} == 1
        for: 15s
        labels: {severity: critical}
        annotations: {summary: "A process gives no answer."}
      - alert: BatonCrashLoop
        expr: baton_diagnosis{cause="crash_loop"} == 1
        for: 15s
        labels: {severity: critical}
        annotations: {summary: "A group keeps failing."}
      - alert: BatonRestarting
        expr: baton_diagnosis{cause="restarting"} == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A group has been down for minutes."}
      - alert: BatonDrained
        expr: baton_diagnosis{cause="drained"} == 1
        for: 15s
        labels: {severity: critical}
        annotations: {summary: "Requests cannot be served, since groups or nodes are drained."}
      - alert: BatonSlowRank
        expr: baton_diagnosis{cause="slow_rank"} == 1
        for: 15s
        labels: {severity: warning}
        annotations: {summary: "A group waits for one of its ranks."}
      - alert: BatonSlowHandoff
        expr: baton_diagnosis{cause="slow_handoff"} == 1
        for: 15s
        labels: {severity: warning}
        annotations: {summary: "KV is slow to reach decode."}
      - alert: BatonSlowStorage
        expr: baton_diagnosis{cause="slow_storage"} == 1
        for: 15s
        labels: {severity: warning}
        annotations: {summary: "The storage tier is slow or takes no pages."}
      - alert: BatonNaN
        expr: baton_diagnosis{cause="nan"} == 1
        labels: {severity: critical}
        annotations: {summary: "The model computes NaNs or infinities, and those requests fail."}
      - alert: BatonPrefillOverload
        expr: baton_diagnosis{cause="prefill_overload"} == 1
        for: 15s
        labels: {severity: warning}
        annotations: {summary: "Prompts come faster than prefill computes them."}
      - alert: BatonDecodeOutOfPages
        expr: baton_diagnosis{cause="decode_pages"} == 1
        for: 15s
        labels: {severity: warning}
        annotations: {summary: "Decode's KV pool is full."}
      - alert: BatonDecodeFull
        expr: baton_diagnosis{cause="decode_slots"} == 1
        for: 15s
        labels: {severity: warning}
        annotations: {summary: "Decode runs as many requests as it may."}
      - alert: BatonClientsGiveUp
        expr: baton_diagnosis{cause="clients_give_up"} == 1
        for: 15s
        labels: {severity: warning}
        annotations: {summary: "Clients leave before their first token."}
      - alert: BatonNodeDown
        expr: baton_diagnosis{cause="node_down"} == 1
        for: 15s
        labels: {severity: critical}
        annotations: {summary: "A worker node is lost, refused or has never joined."}
