// Package render shows, without a cluster, what jobwire would make of some manifests.
package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/client-go/kubernetes/scheme"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/workload"
	"jobwire.io/jobwire/internal/plan/preview"
	"jobwire.io/jobwire/mutate"
)

// Input says what to render.
type Input struct {
	// Paths are files and folders, or "-" for Stdin.
	Paths     []string
	Recursive bool
	Stdin     io.Reader
	// Namespace is for objects that name none, and Home is jobwire's own.
	Namespace, Home string
	Options         mutate.Options
}

// Result is each labelled workload's first pod, and the objects of their jobs.
type Result struct {
	Workloads []*preview.Admitted
	Objects   []workload.Object
	Warnings  []string
}

// Render returns every refusal in its error, each with its file and object.
func Render(in Input) (*Result, error) {
	documents, warnings, err := read(in.Paths, in.Recursive, in.Stdin, in.Namespace)
	r := &Result{Warnings: warnings}
	faults := []error{err}
	for _, d := range documents {
		if madeByAnother(d, documents) {
			continue
		}
		warnings := preview.Misplaced(d.Object)
		if why := preview.Unlabelled(d.Object); why != "" {
			warnings = append(warnings, why)
		}
		admitted, err := preview.Admit(d.Object, in.Options, in.namespace(d.GetNamespace(), documents))
		if err == nil {
			err = preview.CheckNew(admitted)
		}
		if configMap, ok := d.Object.(*corev1.ConfigMap); ok && isProfile(configMap) {
			_, err = preview.ParseProfile(configMap)
		}
		if err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", d.origin, err))
		}
		for _, part := range admitted {
			r.Workloads = append(r.Workloads, part)
			warnings = append(warnings, part.Warnings...)
		}
		for _, warning := range warnings {
			r.Warnings = append(r.Warnings, d.origin+": "+warning)
		}
	}
	if err := errors.Join(faults...); err != nil {
		return r, err
	}
	r.Objects, warnings = preview.Objects(r.Workloads, in.Options.ClusterDomain)
	if len(r.Workloads) == 0 {
		warnings = []string{"no pod or pod template has the label " + job.NameLabel}
	}
	r.Warnings = append(r.Warnings, warnings...)
	return r, nil
}

func isProfile(configMap *corev1.ConfigMap) bool {
	_, labelled := configMap.Labels[job.ProfileLabel]
	return labelled
}

// madeByAnother is true of the ReplicaSets and pods in the output of "kubectl get all".
func madeByAnother(d document, all []document) bool {
	owner := metav1.GetControllerOfNoCopy(d)
	return owner != nil && slices.ContainsFunc(all, func(other document) bool { return other.GetUID() == owner.UID })
}

func (in Input) namespace(name string, documents []document) mutate.Namespace {
	return mutate.Namespace{
		Profile: func(profile string) (*mutate.Profile, error) {
			key := preview.ProfileKey(in.Home, name, profile)
			for _, d := range slices.Backward(documents) {
				if configMap, ok := d.Object.(*corev1.ConfigMap); ok && d.GetNamespace() == key.Namespace && d.GetName() == key.Name {
					return preview.ParseProfile(configMap)
				}
			}
			return nil, fmt.Errorf("no such profile in the input; add the ConfigMap %s, with the label %s, by another -f", key, job.ProfileLabel)
		},
		LimitRanges: func() (ranges []corev1.LimitRange) {
			for _, d := range documents {
				if limits, ok := d.Object.(*corev1.LimitRange); ok && d.GetNamespace() == name {
					ranges = append(ranges, *limits)
				}
			}
			return ranges
		},
	}
}

// Formats are the values of -o.
var Formats = []string{"yaml", "json", "patch"}

// Write prints the result in one of the Formats.
func (r *Result) Write(w io.Writer, format string) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	list := metav1.List{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, Items: []runtime.RawExtension{}}
	var faults []error
	for _, admitted := range r.Workloads {
		list.Items = append(list.Items, runtime.RawExtension{Object: admitted.Pod})
		if format == "patch" {
			faults = append(faults, encoder.Encode(append([]jsonpatch.Operation{}, admitted.Patch...)))
		}
	}
	for _, object := range r.Objects {
		kinds, _, err := scheme.Scheme.ObjectKinds(object)
		if err != nil {
			return err
		}
		object.GetObjectKind().SetGroupVersionKind(kinds[0])
		list.Items = append(list.Items, runtime.RawExtension{Object: object})
	}
	switch format {
	case "json":
		return encoder.Encode(list)
	case "yaml":
		printer := &printers.YAMLPrinter{}
		for _, item := range list.Items {
			faults = append(faults, printer.PrintObj(item.Object, w))
		}
	}
	return errors.Join(faults...)
}
