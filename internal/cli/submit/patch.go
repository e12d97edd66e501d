package submit

import (
	"encoding/json"
	"errors"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	strict "sigs.k8s.io/json"

	"jobwire.io/jobwire/internal/job"
)

// patched applies a strategic merge patch, which is JSON.
func patched(j *batchv1.Job, patch []byte) (*batchv1.Job, error) {
	original, err := json.Marshal(j)
	if err != nil {
		return nil, err
	}
	merged, err := strategicpatch.StrategicMergePatch(original, patch, batchv1.Job{})
	if err != nil {
		return nil, fmt.Errorf("%w; write the Job's fields as --dry-run shows them, and give each entry of a list its name", err)
	}
	result := &batchv1.Job{}
	unknown, err := strict.UnmarshalStrict(merged, result)
	if err != nil || len(unknown) > 0 {
		return nil, fmt.Errorf("%w; write the Job's fields as --dry-run shows them", errors.Join(append(unknown, err)...))
	}
	hasItsName := result.Name == j.Name && result.Namespace == "" && result.Spec.Template.Labels[job.NameLabel] == j.Name
	if !hasItsName || result.TypeMeta != j.TypeMeta {
		return nil, errors.New("it changes the Job's kind, name or namespace; leave those out, and give --name and -n")
	}
	for _, c := range result.Spec.Template.Spec.Containers {
		if c.Image == "" {
			return nil, fmt.Errorf(`it adds a container %q with no image; the command's container is called "main"`, c.Name)
		}
	}
	return result, nil
}
