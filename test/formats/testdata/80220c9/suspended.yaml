apiVersion: v1
items:
- apiVersion: v1
  data:
    roster.json: '{"v":1,"roles":[{"name":"worker","workload":{"apiVersion":"batch/v1","kind":"Job","name":"train","uid":"66dd2296-1bd8-42ec-8264-19d35fff3155"},"settings":{"v":1,"wait":{"timeout":600000000000,"in":"main","group":true,"inImage":true},"saved":["main"],"savedTo":"pvc://store/results/{job}/{member}","restarts":{"max":3,"containers":["main"],"etcHosts":true},"checkpoint":"pvc://store/checkpoints/{job}","shared":true,"record":"pvc://store/records/{job}/{run}","reports":true},"subdomain":"train-peers","seats":[{"r":0},{"r":1}],"run":"20261231-141822-8d081f"}],"files":"1567038eb2092bb6","filesAt":"2026-12-31T14:18:22.675788391Z","run":{"id":"20261231-141822-8d081f","workloads":{"worker":"66dd2296-1bd8-42ec-8264-19d35fff3155"}}}'
  kind: ConfigMap
  metadata:
    creationTimestamp: "2026-12-31T14:18:22Z"
    labels:
      app.kubernetes.io/managed-by: jobwire
      jobwire.io/id: train
    name: train-roster
    namespace: test-jn4ml
    ownerReferences:
    - apiVersion: batch/v1
      kind: Job
      name: train
      uid: 66dd2296-1bd8-42ec-8264-19d35fff3155
    resourceVersion: "699"
    uid: d1cf3d25-4572-41bc-a583-bc5cf8bbbb16
- apiVersion: v1
  data:
    attempts.json: '{"v":1,"workloads":["66dd2296-1bd8-42ec-8264-19d35fff3155"],"skipsBackoff":true,"epoch":"8d081f5e58fd8bbc","tally":{"started":3,"settled":3,"restarts":2},"history":[{"number":0,"started":"2026-12-31T14:18:33.876125877Z","launched":"2026-12-31T14:18:33.959610454Z","idle":"2026-12-31T14:18:38.139749577Z","stopped":"2026-12-31T14:18:38.119502994Z","ended":"2026-12-31T14:18:38.139749577Z","cause":{"kind":"exited","member":"worker-1","pod":"train-1-qwkdw","container":"main","node":"onenode","exitCode":137},"recorded":"2026-12-31T14:18:38.279822852Z"},{"number":1,"started":"2026-12-31T14:18:38.139749577Z","launched":"2026-12-31T14:18:38.23474847Z","resumedFrom":"2026-12-31T14:18:34.012571657Z","quiet":"2026-12-31T14:18:38.565399046Z","idle":"2026-12-31T14:18:47.394316404Z","stopped":"2026-12-31T14:18:47.385029527Z","ended":"2026-12-31T14:18:47.394316404Z","cause":{"kind":"stalled","member":"worker-1","node":"onenode","detail":"rank
      1 (worker-1 on node onenode) differs: it is stopped in \"sh\""},"recorded":"2026-12-31T14:18:47.448894981Z"},{"number":2,"started":"2026-12-31T14:18:47.394316404Z","launched":"2026-12-31T14:18:47.456699401Z","resumedFrom":"2026-12-31T14:18:38.260030498Z","idle":"2026-12-31T14:18:51.356490518Z","stopped":"2026-12-31T14:18:51.126593933Z","ended":"2026-12-31T14:18:51.356490518Z","cause":{"kind":"suspended","member":"Job
      train"},"recorded":"2026-12-31T14:18:51.653626478Z"}]}'
    stacks-0000000001.json: '{"v":1,"attempt":1,"taken":"2026-12-31T14:18:47.174840134Z","groups":[{"count":1,"ranks":[[0,0]],"first":{"rank":0,"name":"worker-0","container":"main","node":"node1","lastOutput":"2026-12-31T14:18:38.262240285Z"},"program":"sh","state":"idle","kernelWait":"do_wait"},{"count":1,"ranks":[[1,1]],"first":{"rank":1,"name":"worker-1","container":"main","node":"onenode","lastOutput":"2026-12-31T14:18:38.258070402Z"},"program":"sh","state":"stopped","kernelWait":"do_signal_stop","differs":true}]}'
  kind: ConfigMap
  metadata:
    creationTimestamp: "2026-12-31T14:18:22Z"
    labels:
      app.kubernetes.io/managed-by: jobwire
      jobwire.io/id: train
    name: train-attempts
    namespace: test-jn4ml
    ownerReferences:
    - apiVersion: batch/v1
      kind: Job
      name: train
      uid: 66dd2296-1bd8-42ec-8264-19d35fff3155
    resourceVersion: "697"
    uid: 928f78a3-6a2b-4ca1-b1e6-39ad4717969e
- apiVersion: batch/v1
  kind: Job
  metadata:
    creationTimestamp: "2026-12-31T14:18:22Z"
    generation: 2
    labels:
      batch.kubernetes.io/controller-uid: 66dd2296-1bd8-42ec-8264-19d35fff3155
      batch.kubernetes.io/job-name: train
      controller-uid: 66dd2296-1bd8-42ec-8264-19d35fff3155
      job-name: train
      jobwire.io/job: train
    name: train
    namespace: test-jn4ml
    resourceVersion: "682"
    uid: 66dd2296-1bd8-42ec-8264-19d35fff3155
  spec:
    backoffLimit: 3
    completionMode: Indexed
    completions: 2
    manualSelector: false
    parallelism: 2
    podFailurePolicy:
      rules:
      - action: Ignore
        onPodConditions:
        - status: "True"
          type: DisruptionTarget
      - action: FailJob
        onExitCodes:
          operator: In
          values:
          - 76
    podReplacementPolicy: Failed
    selector:
      matchLabels:
        batch.kubernetes.io/controller-uid: 66dd2296-1bd8-42ec-8264-19d35fff3155
    suspend: true
    template:
      metadata:
        annotations:
          jobwire.io/checkpoint: pvc://store/checkpoints/{job}
          jobwire.io/checkpoint-ignore: '*.ignored'
          jobwire.io/checkpoint-when: quiet:1s
          jobwire.io/max-restarts: "3"
          jobwire.io/output: pvc://store/results/{job}/{member}
          jobwire.io/record: pvc://store/records/{job}/{run}
          jobwire.io/stall-timeout: 8s
        labels:
          batch.kubernetes.io/controller-uid: 66dd2296-1bd8-42ec-8264-19d35fff3155
          batch.kubernetes.io/job-name: train
          controller-uid: 66dd2296-1bd8-42ec-8264-19d35fff3155
          job-name: train
          jobwire.io/job: train
      spec:
        containers:
        - command:
          - sh
          - -ec
          - "echo $$$$ >/tmp/pid; echo step $JOBWIRE_ATTEMPT >/checkpoints/shard-$JOBWIRE_RANK;
            echo running $JOBWIRE_ATTEMPT\n\t\t[ $JOBWIRE_ATTEMPT.$JOBWIRE_RANK !=
            1.1 ] || { sleep 3; kill -STOP $$$$; }\n\t\tuntil [ -e /tmp/go ]; do sleep
            0.2; [ $JOBWIRE_ATTEMPT = 1 ] || touch /checkpoints/x.ignored; [ $JOBWIRE_ATTEMPT
            = 1 ] || { echo step; sleep 2; }; done; echo result $JOBWIRE_RANK >/outputs/result"
          image: busybox:1.37
          imagePullPolicy: IfNotPresent
          name: main
          resources: {}
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
        dnsPolicy: ClusterFirst
        restartPolicy: Never
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 10
  status:
    conditions:
    - lastProbeTime: "2026-12-31T14:18:51Z"
      lastTransitionTime: "2026-12-31T14:18:51Z"
      message: Job suspended
      reason: JobSuspended
      status: "True"
      type: Suspended
    ready: 0
    startTime: "2026-12-31T14:18:22Z"
    terminating: 0
    uncountedTerminatedPods: {}
kind: List
metadata:
  resourceVersion: ""
