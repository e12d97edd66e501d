package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/protocol"
)

// exec runs a command in a container, with the user's own right to pods/exec.
func (c cluster) exec(ctx context.Context, pod *corev1.Pod, container string, command []string, stdout, stderr io.Writer) error {
	return c.stream(ctx, pod, container, command, remotecommand.StreamOptions{Stdout: stdout, Stderr: stderr})
}

func (c cluster) stream(ctx context.Context, pod *corev1.Pod, container string, command []string, streams remotecommand.StreamOptions) error {
	config, err := c.ToRESTConfig()
	if err != nil {
		return err
	}
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	options := &corev1.PodExecOptions{Container: container, Command: command, Stdin: streams.Stdin != nil, Stdout: true, Stderr: !streams.Tty, TTY: streams.Tty}
	url := core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec").VersionedParams(options, scheme.ParameterCodec).URL()
	executor, err := remotecommand.NewSPDYExecutor(config, http.MethodPost, url)
	if err != nil {
		return err
	}
	return executor.StreamWithContext(ctx, streams)
}

// askWrapper runs one of the wrapper's commands in a container, and returns what that prints.
func (c cluster) askWrapper(ctx context.Context, pod *corev1.Pod, container string, args ...string) ([]byte, error) {
	var out, refusal bytes.Buffer
	err := c.exec(ctx, pod, container, append([]string{protocol.Wrapper}, args...), &out, &refusal)
	exit, ran := errors.AsType[exec.CodeExitError](err)
	switch {
	case ran && exit.Code == 1:
		return nil, errors.New(status.Plain(strings.TrimSpace(refusal.String())))
	case err != nil:
		return nil, fmt.Errorf("running a command in pod %s: %w", pod.Name, err)
	}
	return out.Bytes(), nil
}
