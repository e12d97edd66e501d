//go:build e2e

package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"jobwire.io/jobwire/test/kube"
	"jobwire.io/jobwire/test/servers"
)

const credentials = "storage-secret=store"

func sum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// use gives the namespace and the CLI a store's credentials. The values end in a line break, as "echo | base64" leaves them.
func (s *space) use(store *servers.Store) {
	secret := kube.Secret("store")
	for name, value := range store.Env {
		secret.StringData[name] = value + "\n"
	}
	s.Create(secret)
	s.env = store.Environ()
}

// saved downloads and verifies a result, and returns one of its files.
func (s *space) saved(from, file string) (string, error) {
	folder := s.TempDir()
	if _, err := s.try("dist/jobwire", "output", "get", from, folder); err != nil {
		return "", err
	}
	data, err := os.ReadFile(filepath.Join(folder, file))
	return string(data), err
}

// fetched downloads a result, and returns the name and content of each file.
func (s *space) fetched(from string) string {
	s.Helper()
	folder := s.TempDir()
	s.jobwire("output", "get", from, folder)
	return filesIn(folder)
}

func filesIn(folder string) (listing string) {
	_ = fs.WalkDir(os.DirFS(folder), ".", func(name string, _ fs.DirEntry, _ error) error {
		if data, err := os.ReadFile(filepath.Join(folder, name)); err == nil {
			listing += name + ": " + string(data)
		}
		return nil
	})
	return listing
}

// claim gives the namespace a claim on a folder. Without nodeAccess, the pods get a copy of what it has now.
func (s *space) claim(name, folder string) {
	folder = strings.TrimSpace(s.must(command(nil, "test/cluster/cluster", "share", folder)))
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	volume := &corev1.PersistentVolume{ObjectMeta: kube.Named(s.ID + "-" + name), Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes, ClaimRef: &corev1.ObjectReference{Namespace: s.ID, Name: name},
		PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: folder, Type: new(corev1.HostPathDirectoryOrCreate)}},
	}}
	s.Create(volume)
	// A claim that comes sooner may wait 15 s for the controller's next round.
	s.Eventually(func() error {
		return kube.Expect(s.Get(volume.Name, volume) == nil && volume.Status.Phase == corev1.VolumeAvailable, "an available volume", volume.Status.Phase)
	})
	s.Create(&corev1.PersistentVolumeClaim{ObjectMeta: kube.Named(name), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: modes, StorageClassName: new(""), VolumeName: volume.Name, Resources: corev1.VolumeResourceRequirements{Requests: size},
	}})
}

func onNode(tb testing.TB, handler http.Handler) string {
	return servers.Serve(tb, hostIP(tb), handler)
}

const stuck = "stuck-in-the-valve"

// valve stands before a store and, while it is shut, turns away uploads that hold the word stuck.
type valve struct {
	open    atomic.Bool
	refused atomic.Int32
	others  atomic.Int32
}

func (s *space) behindValve(store *servers.Store) *valve {
	target, _ := url.Parse(store.Env["AWS_ENDPOINT_URL"])
	v, proxy := &valve{}, httputil.NewSingleHostReverseProxy(target)
	store.Env["AWS_ENDPOINT_URL"] = onNode(s, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/fast") {
			v.others.Add(1)
		}
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if bytes.Contains(body, []byte(stuck)) && !v.open.Load() {
			v.refused.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	s.use(store)
	return v
}

func (s *space) awaitUpload(v *valve) {
	s.Helper()
	s.Eventually(func() error { return kube.Expect(v.refused.Load() > 0, "an upload", "none") })
}

func withS3(t *testing.T) (*space, *servers.Store) {
	t.Helper()
	return parallel(t), servers.S3(t, hostIP(t))
}

// leaveOtherCloudsToFull keeps S3 in the quick tier. The drivers' own tests hold the others to the same behaviour.
func leaveOtherCloudsToFull(t *testing.T, scheme string) {
	t.Helper()
	if scheme == "gs" || scheme == "azblob" {
		leaveToFull(t)
	}
}

func TestStoresTakeOneJobsOutputToTheNext(t *testing.T) {
	t.Parallel()
	for scheme, start := range map[string]func(testing.TB, string) *servers.Store{"s3": servers.S3, "gs": servers.GCS, "azblob": servers.Azure, "pvc": nil} {
		t.Run(scheme, func(t *testing.T) {
			leaveOtherCloudsToFull(t, scheme)
			s := parallel(t)
			if start == nil {
				s.Create(kube.Secret("store"))
				s.claim("results", t.TempDir())
			} else {
				s.use(start(t, hostIP(t)))
			}
			s.Create(kube.Script("first", "umask 077; mkdir /outputs/private; echo part-$JOBWIRE_RANK >'/outputs/private/a b'; head -c 9000000 /dev/zero >/outputs/large",
				"output="+scheme+"://results/runs", credentials).IndexedJob("first", 2))
			s.completes("first")
			s.Create(kube.Script("second", "cat /inputs/first/*/main/private/*; wc -c </inputs/one/large", credentials,
				"inputs=first="+scheme+"://results/runs/first, one="+scheme+"://results/runs/first/worker-1/main/large").With(kube.Restricted).Job("second", 1))
			s.Equal(s.logs(&s.completes("second")[0], "main"), "part-0\npart-1\n9000000\n")
			if start != nil {
				s.Equal(s.must(s.saved("first", "worker-1/main/private/a b")), "part-1\n")
			}
		})
	}
}

func TestStoresTakeManyFilesAndALargeOneInBoundedMemory(t *testing.T) {
	leaveToFull(t)
	s, store := withS3(t)
	s.use(store)
	files, mebibytes := 1500, 200
	if long() {
		files, mebibytes = 7000, 600
	}
	script := fmt.Sprintf("cd /outputs; for i in $(seq %d); do echo $i >f$i; done; truncate -s %dM large", files, mebibytes)
	// With limits on the main container, the sidecar has its 128 MiB.
	s.Create(kube.Script("bulk", script, "output=s3://results", credentials).
		With(func(_ *corev1.PodSpec, main *corev1.Container) {
			main.Resources.Requests = kube.Resources("10m", "16Mi")
		}).Job("bulk", 1))
	pod := s.completes("bulk")[0]
	s.endedWith(&pod, waiter, 0, fmt.Sprintf("saved %d files", files+1))
	s.Equal(fmt.Sprint(pod.Status.InitContainerStatuses[0].RestartCount, pod.Spec.InitContainers[0].Resources.Limits.Memory()), "0 128Mi")
	s.Equal(s.must(s.saved("bulk", fmt.Sprint(pod.Name, "/main/f", files))), fmt.Sprintln(files))
}

func TestStoresNeverCompleteAJobThatWasInterruptedInMidUpload(t *testing.T) {
	needs(t, nodeAccess)
	t.Parallel()
	interruptions := map[string]func(*space, *corev1.Pod){
		"deletion":     func(s *space, pod *corev1.Pod) { s.Delete(pod) },
		"API eviction": (*space).evict,
		"kubelet eviction": func(s *space, pod *corev1.Pod) {
			needs(s, nodeAccess)
			volume := filepath.Join(nodeFolder(pod.Spec.NodeName), "kubelet/pods", string(pod.UID), "volumes/kubernetes.io~empty-dir/small/filler")
			s.Must(os.WriteFile(volume, make([]byte, 2<<20), 0o644))
		},
	}
	for name, interrupt := range interruptions {
		for _, policy := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " with a policy ", policy), func(t *testing.T) {
				if name != "API eviction" {
					leaveToFull(t)
				}
				s, store := withS3(t)
				v := s.behindValve(store)
				j := kube.Script("cut", "echo 1 >/outputs/fast; echo "+stuck+" >/outputs/slow", "output=s3://results", credentials).With(func(spec *corev1.PodSpec, main *corev1.Container) {
					spec.TerminationGracePeriodSeconds = new(int64(3))
					spec.Volumes = []corev1.Volume{{Name: "small", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{SizeLimit: new(resource.MustParse("1Mi"))}}}}
					main.VolumeMounts = []corev1.VolumeMount{{Name: "small", MountPath: "/small"}}
				}).IndexedJob("cut", 1)
				if policy {
					j.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
						Action: batchv1.PodFailurePolicyActionCount, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
					}}}
				}
				s.Create(j)
				s.awaitUpload(v)
				interrupt(s, &s.Pods("job-name=cut")[0])
				s.Equal(string(s.ending("cut")), "Failed")
				_, err := s.saved("s3://results/cut", "")
				s.Contains(fmt.Sprint(err), "holds no result")
			})
		}
	}
}

func TestStoresOutlastTheGracePeriodAndAnOutage(t *testing.T) {
	leaveToFull(t)
	s, store := withS3(t)
	v := s.behindValve(store)
	s.Create(kube.Script("patient", "echo 1 >/outputs/fast; echo "+stuck+" >/outputs/slow", "output=s3://results", credentials).
		With(grace(1)).IndexedJob("patient", 1))
	s.awaitUpload(v)
	time.Sleep(time.Minute)
	v.open.Store(true)
	s.completes("patient")
	s.Equal(s.must(s.saved("patient", "worker-0/main/slow")), stuck+"\n")
	s.Equal(fmt.Sprint(v.others.Load()), "1")
}

func TestStoresGiveUpAtTheTimeout(t *testing.T) {
	leaveToFull(t)
	s, store := withS3(t)
	s.behindValve(store)
	s.Create(kube.Script("late", "echo "+stuck+" >/outputs/slow", "output=s3://results", "output-timeout=3s", credentials).Pod("late"))
	s.failsWith("late", waiter, 74, "gave up after 3s")
}

func TestStoresSaveAnInterruptedRunWhenAsked(t *testing.T) {
	needs(t, nodeAccess)
	s, folder := parallel(t), t.TempDir()
	s.claim("results", folder)
	pod := kube.Script("always", "trap 'sleep 2; echo last >/outputs/checkpoint; exit 0' TERM; echo early >/outputs/checkpoint; echo ready; sleep 3600 & wait",
		"output=pvc://results/{job}", "output-when=always").Pod("always")
	s.Create(pod)
	s.awaitLog(pod, "ready")
	s.Patch(pod, `{"spec":{"activeDeadlineSeconds":1}}`)
	s.failsWith("always", "jobwire-output-persist", 0, "marked interrupted")
	var manifest struct{ Outcome string }
	data, err := os.ReadFile(filepath.Join(folder, "always/.jobwire-manifest.json"))
	s.Must(err)
	s.Must(json.Unmarshal(data, &manifest))
	checkpoint, err := os.ReadFile(filepath.Join(folder, "always/checkpoint"))
	s.Must(err)
	s.Equal(manifest.Outcome+" "+string(checkpoint), "interrupted last\n")
}
