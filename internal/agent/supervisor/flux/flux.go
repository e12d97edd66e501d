// Package flux starts a pod's broker, so that the job's pods make one Flux instance.
package flux

import (
	"fmt"
	"os"
	"os/exec"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/supervisor/process"
	"jobwire.io/jobwire/internal/protocol"
)

// Start becomes the broker. Flux runs the command on rank 0 alone, once all brokers have joined, and then ends the instance.
func Start(command []string) container.Exit {
	if err := writeCertificate(); err != nil {
		return container.Fail(protocol.ExitCannotRun, fmt.Errorf("writing Flux's certificate: %w", err))
	}
	if err := writeResources(); err != nil {
		return container.Fail(protocol.ExitCannotRun, fmt.Errorf("framework flux needs a working flux on PATH, from the image or from jobwire.io/tools: %w", err))
	}
	return process.Exec(append([]string{"flux", "start", "--config-path=" + protocol.FluxConfig, "--"}, command...))
}

// writeCertificate makes a file that only its owner can read, as Flux demands.
func writeCertificate() error {
	text, err := container.JobKey(certificate)
	if err != nil {
		return err
	}
	return os.WriteFile(protocol.FluxCertificate, []byte(text), 0o600)
}

// writeResources gives every host what Flux finds on this one.
func writeResources() error {
	hosts, err := os.ReadFile(protocol.FluxHosts)
	if err != nil {
		return err
	}
	encode := exec.Command("flux", "R", "encode", "--hosts="+string(hosts), "--local")
	encode.Stderr = os.Stderr
	resources, err := encode.Output()
	if err != nil {
		return err
	}
	return os.WriteFile(protocol.FluxResources, resources, 0o644)
}
