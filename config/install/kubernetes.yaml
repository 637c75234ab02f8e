# This example has not run on Kubernetes. Each pod runs the baton node that has the pod's name.
# Save the config below as baton.toml, and make the two secrets:
#
#   baton certs baton.toml
#   kubectl create secret generic baton-tls --from-file=tls/front-0.pem \
#     --from-file=tls/worker-0.pem --from-file=tls/worker-1.pem
#   kubectl create secret generic baton-keys --from-literal=api-keys="$(openssl rand -hex 32)"
apiVersion: v1
kind: ConfigMap
metadata: {name: baton}
data:
  baton.toml: |
    model.path = "HuggingFaceTB/SmolLM2-135M-Instruct"
    server.host = "0.0.0.0"
    server.api_key_file = "keys/api-keys"
    cluster.state_dir = "/var/lib/baton"
    node = [{name = "front-0", host = "front-0.baton-nodes"},
            {name = "worker-0", host = "worker-0.baton-nodes"},
            {name = "worker-1", host = "worker-1.baton-nodes"}]
    group = [{role = "prefill", node = "worker-0", device = "cuda"},
             {role = "decode", node = "worker-1", device = "cuda"}]
---
apiVersion: v1
kind: Service
metadata: {name: baton-nodes}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {app: baton}}
---
apiVersion: v1
kind: Service
metadata: {name: baton}
spec: {selector: {app: baton, part: front}, ports: [{port: 30000}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: front}
spec:
  serviceName: baton-nodes
  selector: {matchLabels: {app: baton, part: front}}
  template:
    metadata: {labels: {app: baton, part: front}}
    spec:
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      volumes:
        - {name: config, configMap: {name: baton}}
        - {name: tls, secret: {secretName: baton-tls, defaultMode: 0440}}
        - {name: keys, secret: {secretName: baton-keys, defaultMode: 0440}}
      containers:
        - name: baton
          image: baton
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/baton}
            - {name: tls, mountPath: /etc/baton/tls}
            - {name: keys, mountPath: /etc/baton/keys}
          readinessProbe: {httpGet: {path: /ping, port: 30000}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: worker}
spec:
  serviceName: baton-nodes
  replicas: 2
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: baton, part: worker}}
  template:
    metadata: {labels: {app: baton, part: worker}}
    spec:
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      volumes:
        - {name: config, configMap: {name: baton}}
        - {name: tls, secret: {secretName: baton-tls, defaultMode: 0440}}
        - {name: shm, emptyDir: {medium: Memory}}  # NCCL needs more than the default 64 MB.
      containers:
        - name: baton
          image: baton
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/baton}
            - {name: tls, mountPath: /etc/baton/tls}
            - {name: shm, mountPath: /dev/shm}
          resources: {limits: {nvidia.com/gpu: 1}}
          # A rolling update goes on to the next pod only once the front can use this pod's groups.
          readinessProbe:
            exec: {command: [sh, -c, "baton console /etc/baton/baton.toml -c audit | grep -q ^ok"]}
            timeoutSeconds: 5
