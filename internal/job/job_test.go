package job

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"
)

func parse(pairs ...string) *Settings {
	annotations := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		annotations[Prefix+pairs[i]] = pairs[i+1]
	}
	s := Parse(map[string]string{NameLabel: "j"}, annotations, Defaults{})
	s.CheckCombinations()
	return s
}

func TestNamesAreStable(t *testing.T) {
	got := []string{ID("my-job", ""), ID("My_Job", ""), ID("7up", ""), ID("auto", "web"), ID("", "web"), Peers("train"), Derived("j", "a_b"), Hostname("7.a")}
	want := []string{"my-job", "my-job-1ce4a870", "j7up-be39b1e7", "web", "web", "train-peers", "j-a-b-3acb91fc", "7-a-6387be3f"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestEveryLabelValueGivesLegalAndDistinctNames(t *testing.T) {
	value := rapid.StringMatching(`[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?`)
	rapid.Check(t, func(t *rapid.T) {
		a, role := value.Draw(t, "job"), value.Draw(t, "role")
		id := ID(a, "w")
		for _, name := range []string{id, Peers(id), Hosts(id), Env(id), Derived(id, Role(role))} {
			if faults := validation.IsDNS1035Label(name); len(faults) > 0 {
				t.Fatalf("%q: %v", name, faults)
			}
		}
		if b := strings.ToLower(a); a != b && Peers(ID(b, "w")) == Peers(id) {
			t.Fatalf("%q and %q are one job", a, b)
		}
	})
}

func TestTypingDoesNotChangeTheMeaning(t *testing.T) {
	for key, forms := range map[string][]string{
		"roles":             {"launcher=1,worker", " Launcher = 1 ,\r\n WORKER,\n"},
		"secrets":           {"a:/x,b", "a : /x/\nb\nb\n"},
		"secret-env":        {"T=hub/token", " T = hub / token ,"},
		"wait":              {"ready:head", "Ready: Head\n"},
		"wait-timeout":      {"1h30m", " 1h 30m ", "90min", "1.5 Hours"},
		"agent-resources":   {"cpu=2,memory=512Mi", "Memory = 512MiB\r\nCPU = 2", "cpu=2 memory=512Mi", "cpu: 2; memory: 512 Mi"},
		"publish-not-ready": {"false", "False"},
		"framework":         {"pytorch,mpi", "PyTorch\r\nMPI, mpi"},
		"output":            {"s3://b/p", " S3://b//p/ "},
		"ports":             {"http=80,81", "HTTP = 80\n81"},
		"inputs":            {"a=https://h/x,y#unpack\nb=s3://b/p", "a = https://h/x,y#UNPACK,b=s3://b/p/,", "a=https://h/x,y#unpack ,\r\n b=s3://b/p"},
		"checkpoint":        {"s3://b/p?keep=3", " S3://b/p/?keep=3\n"},
		"checkpoint-when":   {"marker:DONE", " Marker : /checkpoints/DONE", `marker:"DONE"`},
		"checkpoint-ignore": {"runs/,*.log", "# noise\r\nruns/\r\n *.log,", `["runs/", "*.log"]`, "- runs/\n- '*.log'\n"},
		"ports-on":          {"leader", " Leader "},
		"wrap":              {"a 'b c'", " a \\\r\n \"b c\"\n"},
	} {
		clean := parse(key, forms[0])
		for _, form := range forms[1:] {
			if diff := cmp.Diff(clean, parse(key, form), cmpopts.IgnoreFields(Settings{}, "Written")); diff != "" || len(clean.Faults) > 0 {
				t.Errorf("%s: %q: %v\n%s", key, form, clean.Faults, diff)
			}
		}
	}
}

func TestRefusalsNameTheKeyTheValueAndTheFix(t *testing.T) {
	for _, c := range [][]string{
		{`did you mean "jobwire.io/secrets"?`, "secret", "a"},
		{`did you mean "jobwire.io/output"?`, "Output", "s3://b"},
		{"this is a label", "role", "ps"},
		{"for the whole pod", "output.main", "s3://b"},
		{"would share JOBWIRE_A_B_HOSTS", "roles", "worker,a-b,a.b"},
		{"ROLE=SIZE", "roles", "worker=0"},
		{`role "worker" is not listed`, "roles", "ps=1"},
		{"/absolute/folder", "secrets", "a:relative"},
		{"commas between entries", "secrets", "a b"},
		{"VARIABLE=SECRET/KEY", "secret-env", "A=b"},
		{"with its unit", "wait-timeout", "600"},
		{`"members" or "none"`, "network-policy", "open"},
		{"8Gi", "shm", "8m"},
		{"8Gi", "shm", "8"},
		{`"all" or "leader"`, "ports-on", "first"},
		{"a second or more", "checkpoint-when", "quiet:10ms"},
		{"would never be seen", "checkpoint-ignore", "D*", "checkpoint-when", "marker:DONE", "checkpoint", "s3://b"},
		{"{role}", "checkpoint", "s3://b/{role}"},
		{"1 to 65535", "ports", "70000"},
		{"starts with secret://", "output", "bucket/path"},
		{"only the placeholders", "output", "s3://b/{index}"},
		{`remove the parameter "profile"`, "output", "s3://b?profile=admin"},
		{"has no folders", "output", "secret://a/b"},
		{"64 hexadecimal digits", "inputs", "a=https://h/x#sha256=abc"},
		{"NAME=IMAGE=/absolute/folder", "tools", "flux=image"},
		{"quote the words", "pre", "echo 'open"},
		{"at most 256", "secrets", strings.Repeat("a,", 257)},
		{"no pod of the role can be Ready", "wait", "ready:worker"},
		{"cannot outlast its own role", "until", "worker"},
		{"have no names until they start", "publish-not-ready", "false", "wait", "peers"},
		{"could not tell a failed run", "output-when", "always", "output", "secret://a"},
	} {
		faults := parse(c[1:]...).Faults
		if len(faults) != 1 || !strings.Contains(faults[0], c[0]) || !strings.HasPrefix(faults[0], Prefix+c[1]+`: "`) {
			t.Errorf("%q: want %q, got %q", c[1:], c[0], faults)
		}
	}
}

func TestEveryFaultComesAtOnceWithoutSecrets(t *testing.T) {
	faults := parse("slots", "none", "wait", "all", "inputs", "a=https://user:hush@h/x?sig=hush#bad").Faults
	if len(faults) != 3 || strings.Contains(faults.Error(), "hush") {
		t.Error(faults)
	}
}

func FuzzAnnotations(f *testing.F) {
	for _, key := range Annotations() {
		for _, value := range []string{"a=1,b", "s3://b/{job}?region=x", "a=https://h/p#unpack", "a:/b\nc", "x=y=/z", "'", "ready:a"} {
			f.Add(strings.TrimPrefix(key, Prefix), value)
		}
	}
	f.Fuzz(func(t *testing.T, key, value string) {
		for _, fault := range parse(key, value).Faults {
			if !strings.HasPrefix(fault, Prefix) {
				t.Errorf("a fault without its key: %q", fault)
			}
		}
	})
}
