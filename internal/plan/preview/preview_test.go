package preview

import (
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/mutate"
	"jobwire.io/jobwire/test/expect"
)

func jobOf(metadata, spec, annotations, pod string) *batchv1.Job {
	return expect.YAML[batchv1.Job](strings.ReplaceAll(fmt.Sprintf(`{metadata: {name: j, namespace: ns, %s}, spec: {%s template: {metadata: {labels: {"@job": auto}, annotations: {%s}},
		spec: {%s restartPolicy: Never, containers: [{name: main}]}}}}`, metadata, spec, annotations, pod), "@", job.Prefix))
}

func TestFaultsThatOnlyTheWorkloadShows(t *testing.T) {
	subdomain := strings.Repeat("s", 39)
	for want, j := range map[string]*batchv1.Job{
		`jobwire.io/wait: "peers": Job j runs only 1 of its 2 pods at a time; set its parallelism to 2, or jobwire.io/wait to "none"`:              jobOf("", "completionMode: Indexed, completions: 2,", `"@wait": peers`, ""),
		`Job j: "100001": a job has at most 100000 members; split the work`:                                                                        jobOf("", "parallelism: 100001,", "", ""),
		`Job j: "20001": beyond 20000 members, each pod must know the job's size from the start; write it in jobwire.io/roles, as in worker=20001`: jobOf("", "completionMode: Indexed, completions: 20001,", "", ""),
		`Job j: "20001": beyond 20000 members, they need indexes; use a Job with completionMode Indexed`:                                           jobOf("", "parallelism: 20001,", "", ""),
		`spec.setHostnameAsFQDN: "true": the hostname would be j-10.` + subdomain + `.ns.svc.cluster.local, which is 1 characters over the kubelet's limit of 64; remove this, or shorten the names of the workload or the job`: jobOf(
			"", "completionMode: Indexed, completions: 11,", "", "setHostnameAsFQDN: true, subdomain: "+subdomain+","),
	} {
		_, err := Admit(j, mutate.Options{}, mutate.Namespace{})
		expect.Equal(t, Faults(err), []string{want})
	}
}

func TestTheObjectsOfWorkloadsThatShareAJob(t *testing.T) {
	admitted := expect.Must(Admit(jobOf("", "parallelism: 2,", "", ""), mutate.Options{}, mutate.Namespace{}))[0]
	objects, warnings := Objects([]*Admitted{admitted, admitted}, "c")
	expect.Equal(t, objects[0].(*corev1.ConfigMap).Data["hosts"], "j-xxxxx.j-peers\nj-00001.j-peers\n")
	expect.Equal(t, warnings, []string{`the role "worker" of job j is held by Job j; delete that, or give this workload another jobwire.io/role or jobwire.io/job`})
}

func TestKeysOnTheWorkloadItselfAreNamed(t *testing.T) {
	expect.Equal(t, Misplaced(jobOf(`labels: {"@job": j, app: a}, annotations: {"@wait": peers}`, "", "", "")),
		[]string{"jobwire.io/wait has no effect on the workload itself; move it to the metadata of the pod template"})
}

func TestWhereAProfileIsAndWhatMakesItOne(t *testing.T) {
	expect.Equal(t, ProfileKey("home", "ns", "p").String()+" "+ProfileKey("home", "ns", "cluster/p").String(), "ns/p home/p")
	_, err := ParseProfile(expect.YAML[corev1.ConfigMap](`{metadata: {name: p}}`))
	expect.Error(t, err, `the ConfigMap "p" is no profile; give it the label jobwire.io/profile`)
}

func TestAHundredThousandMembersAreStoredAsRanges(t *testing.T) {
	j := jobOf("", "completionMode: Indexed, completions: 100000, parallelism: 100000,", `"@roles": worker=100000`, "")
	objects, _ := Objects(expect.Must(Admit(j, mutate.Options{}, mutate.Namespace{})), "c")
	const all = `{"v":1,"lines":[{"before":"j-","count":100000,"after":".j-peers\n"}]}`
	expect.Equal(t, objects[0].(*corev1.ConfigMap).Data, map[string]string{"hosts.ranges": all, "worker.host.ranges": all})
	expect.Equal(t, objects[1].(*corev1.ConfigMap).Data["JOBWIRE_SIZE"], "100000")
}
