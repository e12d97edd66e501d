//go:build local

package local

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

var device = flag.String("device", "cuda", "cpu runs the same programs with no GPU, which shows only that they work")

// needsGPU returns the number of GPUs.
func needsGPU(t *testing.T) int {
	out, err := exec.Command("python3", "-c", "import torch; print(torch.cuda.device_count())").Output()
	count, _ := strconv.Atoi(strings.TrimSpace(string(out)))
	lack := ""
	switch {
	case err != nil:
		lack = "python3 on PATH cannot import torch"
	case *device == "cpu":
		return 2
	case count == 0:
		lack = "PyTorch finds no NVIDIA GPU"
	default:
		return count
	}
	if os.Getenv("CI") == "true" {
		t.Fatal(lack)
	}
	t.Skip("NOT RUN: " + lack)
	return 0
}

func python(script string, args ...string) []string {
	return append([]string{"python3", "-u", "testdata/" + script, *device}, args...)
}

func TestARestartFindsTheGPUsMemoryFree(t *testing.T) {
	needsGPU(t)
	p := newPod(t, running(python("memory.py"), "max-restarts=1"))
	p.succeeds()
	var before, during, after float64
	expect.Must(fmt.Sscan(strings.Join(p.printed("free"), " "), &before, &during, &after))
	if taken := before - during; taken <= 0 || before-after > taken/10 {
		t.Errorf("%.0f bytes were free at first, %.0f in attempt 0, and %.0f in attempt 1", before, during, after)
	}
}

func TestTrainingOnAGPUResumesToTheSameWeights(t *testing.T) {
	needsGPU(t)
	var weights []string
	for _, crashAt := range []string{"0", "25"} {
		t.Run("crash at step "+crashAt, func(t *testing.T) {
			p := newPod(t, running(python("train.py", crashAt), "max-restarts=1", "checkpoint=pvc://store"))
			p.start(p.command(protocol.CheckpointContainer))
			p.succeeds()
			weights = append(weights, p.printed("weights")...)
			// Saves that are a second apart may be one behind.
			from := strings.Join(p.printed("from"), " ")
			if !slices.Contains(map[string][]string{"0": {"0"}, "25": {"0 20", "0 10"}}[crashAt], from) {
				t.Errorf("the attempts began from the steps %s", from)
			}
		})
	}
	expect.Equal(t, []int{len(weights), len(slices.Compact(weights))}, []int{2, 1})
}

func TestEachGPUGetsAProcess(t *testing.T) {
	count := needsGPU(t)
	command := []string{"python3", "-m", "torch.distributed.run", "testdata/slots.py", *device}
	p := newPod(t, running(command, "max-restarts=0", "framework=pytorch").With(func(_ *corev1.PodSpec, main *corev1.Container) {
		main.Resources.Limits = corev1.ResourceList{"nvidia.com/gpu": *resource.NewQuantity(int64(count), resource.DecimalSI)}
	}))
	p.succeeds()
	expect.Equal(t, p.printed("sum"), slices.Repeat([]string{strconv.Itoa(count)}, count))
	expect.Equal(t, p.printed("kept-to-cpus"), slices.Repeat([]string{strconv.FormatBool(*device == "cpu")}, count))
}

func TestAKernelThatNeverEndsOnAGPUBlamesNoLine(t *testing.T) {
	needsGPU(t)
	p := newPod(t, running(python("endless.py"), "max-restarts=0"))
	p.start(p.command("main"))
	p.awaitLog("launched")
	report := p.stacks()
	t.Log(report.Groups[0].Predicate())
	own, _ := report.Groups[0].Frames.Own()
	expect.Equal(t, own.Function, "read_result")
	expect.Equal(t, report.Groups[0].MayWait, *device == "cuda")
}
