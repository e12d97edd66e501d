package cli

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/exec"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/protocol"
)

func restartCommand(cluster cluster) *cobra.Command {
	return &cobra.Command{
		Use: "restart JOB", Short: "Stop a job's programs, and start them again in the same pods", Args: cobra.ExactArgs(1), ValidArgsFunction: completeJobs(cluster),
		Long: `End the attempt as an interruption does: all programs get SIGTERM, and the pods' grace period for a last checkpoint.
It uses no restart. The job needs jobwire.io/max-restarts, and you need the right to pods/exec.`,
		Example: "  jobwire restart train",
		RunE: func(cmd *cobra.Command, args []string) error {
			pods, err := cluster.podsOf(cmd.Context(), args[0], "; jobwire status lists the jobs")
			if err != nil {
				return err
			}
			pod, container, err := findCoordinator(pods)
			if err != nil {
				return err
			}
			var out, refusal bytes.Buffer
			err = cluster.exec(cmd.Context(), pod, container, []string{protocol.Wrapper, protocol.Restart}, &out, &refusal)
			exit, ran := errors.AsType[exec.CodeExitError](err)
			switch {
			case ran && exit.Code == 1:
				return errors.New(status.Plain(strings.TrimSpace(refusal.String())))
			case ran:
				return fmt.Errorf("pod %s has the agent of an earlier release, which cannot do that; evict a pod instead", pod.Name)
			case err != nil:
				return fmt.Errorf("running a command in pod %s: %w", pod.Name, err)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Job %s: %s\n", args[0], status.Plain(strings.TrimSpace(out.String())))
			return err
		},
	}
}

// findCoordinator returns the pod and the container in which a job's coordinator runs.
func findCoordinator(pods []corev1.Pod) (*corev1.Pod, string, error) {
	var members []*facts.Pod
	for i := range pods {
		if settings, err := protocol.ParsePodSettings(pods[i].Annotations[protocol.SettingsAnnotation]); err == nil && settings.Restarts != nil {
			members = append(members, facts.NewPod(&pods[i], settings, ""))
		}
	}
	if len(members) == 0 {
		return nil, "", errors.New(`only members with jobwire.io/max-restarts can be restarted in place; give the job that annotation, even as "0"`)
	}
	i := slices.IndexFunc(members, func(pod *facts.Pod) bool {
		group := pod.Signal().Group
		return group != nil && group.CoordinatorRank == pod.Rank && pod.Active() && pod.Container(pod.Settings.Restarts.Containers[0]).State.Running != nil
	})
	if i < 0 {
		return nil, "", errors.New("no attempt is running; jobwire status says why")
	}
	return members[i].Pod, members[i].Settings.Restarts.Containers[0], nil
}
