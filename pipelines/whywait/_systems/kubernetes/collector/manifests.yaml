# Runs `whywait collect kubernetes` in the cluster. It can only read, and cannot read Secrets or ConfigMaps.
# Set the image to one that has whywait installed.
apiVersion: v1
kind: Namespace
metadata: {name: whywait}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: whywait-collector, namespace: whywait}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: whywait-collector}
rules:
  - {apiGroups: [""], resources: [pods, nodes, events], verbs: [list, watch]}
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads, clusterqueues, cohorts, localqueues, resourceflavors, topologies]
    verbs: [list, watch]
  - {apiGroups: [scheduling.volcano.sh, scheduling.run.ai], resources: [podgroups, queues], verbs: [list, watch]}
  - {apiGroups: [kai.scheduler], resources: [topologies], verbs: [list, watch]}
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: whywait-collector}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: whywait-collector}
subjects: [{kind: ServiceAccount, name: whywait-collector, namespace: whywait}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: whywait-history, namespace: whywait}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 20Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: whywait-collector, namespace: whywait}
spec:
  replicas: 1
  strategy: {type: Recreate}  # Only one may write to the folder.
  selector: {matchLabels: {app: whywait-collector}}
  template:
    metadata: {labels: {app: whywait-collector}}
    spec:
      serviceAccountName: whywait-collector
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: collector
          image: registry.example/whywait:@VERSION@
          command: [whywait, collect, kubernetes, /history/cluster]
          resources:
            requests: {cpu: 100m, memory: 200Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: history, mountPath: /history}, {name: scratch, mountPath: /tmp}]
      volumes:
        - {name: history, persistentVolumeClaim: {claimName: whywait-history}}
        - {name: scratch, emptyDir: {}}
