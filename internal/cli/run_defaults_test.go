package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"jobwire.io/jobwire/test/expect"
)

func TestJobwireYAMLAsPeopleTypeItGivesWhatTheFlagsDo(t *testing.T) {
	const clean = "image: trainer:1.10\nnodes: 2\nservice-account: 010\nenv: [A=yes, B=1.10]\ntoleration: [gpu]\ndetach: true\nnamespace: ml\n"
	want := expect.Must(dryRunIn(t, nil, strings.Fields("--image=trainer:1.10 --nodes=2 --service-account=010 -e A=yes -e B=1.10 --toleration=gpu --detach -n ml x")...)).objects
	for name, text := range map[string]string{
		"clean":           clean,
		"Windows":         "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"PowerShell":      expect.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)),
		"empty documents": "---\n# nothing\n---\n" + clean + "---\n",
		"other spellings": "Image: 'trainer:1.10'\n--nodes: \"2\"\nserviceAccount: 010\nENV:\n  A: yes\n  B: 1.10\ntoleration: gpu\ndetach: Yes\nnamespace: ml\nmemory:\n",
	} {
		t.Run(name, func(t *testing.T) {
			got := expect.Must(dryRunIn(t, files{"jobwire.yaml": text}, "x"))
			expect.Equal(t, got.objects, want)
			expect.Equal(t, strings.HasPrefix(got.said, "From jobwire.yaml: --image=trainer:1.10 --nodes=2 --service-account=010 --env=A=… --env=B=… --toleration=gpu"), true)
		})
	}
}

func TestTheCommandLineOutranksJobwireYAML(t *testing.T) {
	got := expect.Must(dryRunIn(t, files{"jobwire.yml": "image: a\nnodes: 2\nlabel: {x: file, y: file}"}, "--nodes=3", "--label=x=typed", "x"))
	expect.Equal(t, []string{got.job.Labels["x"], got.job.Labels["y"]}, []string{"typed", "file"})
	expect.Equal(t, *got.job.Spec.Parallelism, 3)
}

func TestAMistakeInJobwireYAMLIsNamedAndNoFileReachesOutOfItsFolder(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "outside")
	expect.Error(t, os.WriteFile(outside, []byte("{}"), 0o644), "")
	for text, want := range map[string]string{
		"imgae: a":                   `line 1, "imgae": jobwire run has no such flag; did you mean "image"?`,
		"tolerations: [a]":           `did you mean "toleration"?`,
		"image:a":                    "a colon and a space",
		"image: a\nImage: b":         "line 1 sets this too",
		"image: [a, b]":              "write one value",
		"nodes: two":                 `"two" is no whole number`,
		"image: a\n---\nimage: b":    "line 3 starts a second document",
		"env: [{name: A, value: b}]": "write NAME: VALUE",
		"env: [TOKEN]":               "cannot pass on a variable of yours",
		"env: {TOKEN: }":             "give TOKEN a value",
		"include: [.env]":            "give this on the command line",
		"replace: true":              "give this on the command line",
		"Yes: true":                  "give this on the command line",
		"kubeconfig: ./theirs":       "no such flag",
		"patch: " + outside:          "within the file's own folder",
		"patch: link":                "within the file's own folder",
		"workdir: ..":                "within the file's own folder",
	} {
		_, err := dryRunIn(t, files{"jobwire.yaml": text, "link": "->" + outside}, "--image=a", "x")
		expect.ErrorWith(t, err, want)
	}
	_, err := dryRunIn(t, files{"jobwire.yaml": "->" + outside}, "--image=a", "x")
	expect.ErrorWith(t, err, "escapes")
}

func TestCredentialsDoNotFollowAnEndpointInJobwireYAML(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"} {
		t.Setenv(name, "")
	}
	expect.Error(t, os.WriteFile("jobwire.yaml", []byte("store: s3://b?endpoint=http://127.0.0.1:1"), 0o644), "")
	if out := run("runs"); !strings.Contains(out, "your credentials go only where you send them") {
		t.Error(out)
	}
}
