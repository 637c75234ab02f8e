# For each alert but the first, `baton console CONFIG -c why` gives the evidence and says what to change.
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
        annotations: {summary: "A baton process, such as a rank or the front, does not answer."}
      - alert: BatonCrashLoop
        expr: baton_diagnosis{cause="crash_loop"} == 1
        for: 15s
        labels: {severity: critical}
        annotations: {summary: "A group, the front or the HiCache manager keeps crashing and restarting."}
      - alert: BatonRestarting
        expr: baton_diagnosis{cause="restarting"} == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A group, the front or the HiCache manager has been starting for over five minutes."}
      - alert: BatonDrained
        expr: baton_diagnosis{cause="drained"} == 1
        for: 15s
        labels: {severity: critical}
        annotations: {summary: "Requests cannot be served, since groups or nodes are drained."}
      - alert: BatonSlowRank
        expr: baton_diagnosis{cause="slow_rank"} == 1
        for: 15s
        labels: {severity: warning}
        annotations: {summary: "A slow rank, or one very slow step, is holding up a group."}
      - alert: BatonSlowHandoff
        expr: baton_diagnosis{cause="slow_handoff"} == 1
        for: 15s
        labels: {severity: warning}
        annotations: {summary: "KV takes over a second to go from prefill to decode, or does not arrive."}
      - alert: BatonSlowStorage
        expr: baton_diagnosis{cause="slow_storage"} == 1
        for: 15s
        labels: {severity: warning}
        annotations: {summary: "The prefix cache's storage tier is slow, or writes to it fail."}
      - alert: BatonNaN
        expr: baton_diagnosis{cause="nan"} == 1
        labels: {severity: critical}
        annotations: {summary: "Requests are failing because the model computes NaNs or infinities."}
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
        annotations: {summary: "Requests wait because decode has reached max_running_requests."}
      - alert: BatonClientsGiveUp
        expr: baton_diagnosis{cause="clients_give_up"} == 1
        for: 15s
        labels: {severity: warning}
        annotations: {summary: "Clients hang up before they get their first token."}
      - alert: BatonNodeDown
        expr: baton_diagnosis{cause="node_down"} == 1
        for: 15s
        labels: {severity: critical}
        annotations: {summary: "A worker node is lost, refused or has never joined."}
      - alert: BatonGatewayOverload
        expr: baton_diagnosis{cause="gateway_overload"} == 1
        for: 15s
        labels: {severity: warning}
        annotations: {summary: "Requests wait to be tokenized or for their grammars, or the gateway refuses them."}
      - alert: BatonFrontOutOfMemory
        expr: baton_diagnosis{cause="front_memory"} == 1
        for: 15s
        labels: {severity: warning}
        annotations: {summary: "Requests are refused because max_request_memory is used up."}
      - alert: BatonFrontSaturated
        expr: baton_diagnosis{cause="front_saturated"} == 1
        for: 15s
        labels: {severity: warning}
        annotations: {summary: "The front cannot pass tokens on as fast as the groups generate them."}
      - alert: BatonFailedRequests
        expr: baton_diagnosis{cause="failed_requests"} == 1
        for: 15s
        labels: {severity: warning}
        annotations: {summary: "Requests fail or get a 503, though no part of the cluster is down."}
      - alert: BatonSlowClients
        expr: baton_diagnosis{cause="slow_clients"} == 1
        for: 5m
        labels: {severity: info}
        annotations: {summary: "Some clients send their requests or read their answers slowly."}
      - alert: BatonLongWait
        expr: baton_diagnosis{cause="long_wait"} == 1
        for: 5m
        labels: {severity: info}
        annotations: {summary: "Some requests wait long for a token, as very long prompts do."}
      - alert: BatonWrongBits
        expr: baton_diagnosis{cause="wrong_bits"} == 1
        labels: {severity: critical}
        annotations: {summary: "A recheck differed, or a host's weights have changed. Some answers may be wrong."}
      - alert: BatonNoElection
        expr: baton_diagnosis{cause="election"} == 1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "Some front nodes cannot use etcd, and so could not replace the coordinator."}
      - alert: BatonTenantFloods
        expr: baton_diagnosis{cause="tenant_flood"} == 1
        for: 5m
        labels: {severity: info}
        annotations: {summary: "A tenant asks for more than its share of a full cluster, and is held back."}
      - alert: BatonTenantAtLimit
        expr: baton_diagnosis{cause="tenant_limit"} == 1
        for: 5m
        labels: {severity: info}
        annotations: {summary: "A tenant's requests are refused by its own limits."}
      - alert: BatonStaleFiles
        expr: baton_config_stale + baton_program_stale > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "A node's config or program on disk is not the one that runs."}
