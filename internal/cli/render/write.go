package render

import (
	"encoding/json"
	"errors"
	"io"

	"gomodules.xyz/jsonpatch/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/client-go/kubernetes/scheme"
)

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
