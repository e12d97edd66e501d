package observe

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ClashError says that someone else's object has a name that a job needs.
type ClashError struct{ Kind, Name string }

func (e *ClashError) Error() string {
	return fmt.Sprintf("the job needs the name %s, and a %s that is not this job's has it; delete or rename that %[2]s, or rename the job", e.Name, e.Kind)
}

// Find returns the object of the same kind and name as want, or nil.
func Find[T client.Object](objects []T, want client.Object) client.Object {
	i := slices.IndexFunc(objects, func(o T) bool { return o.GetName() == want.GetName() && reflect.TypeOf(o) == reflect.TypeOf(want) })
	if i < 0 {
		return nil
	}
	return objects[i]
}

// Fetch reads the live object of want's kind and name. If it is not the job's, the error is a ClashError.
func (o *Observer) Fetch(ctx context.Context, want client.Object, id string) (client.Object, error) {
	kind := reflect.TypeOf(want).Elem()
	live := reflect.New(kind).Interface().(client.Object)
	if err := o.Live.Get(ctx, client.ObjectKeyFromObject(want), live); err != nil {
		return nil, err
	}
	if !isOurs(live, id) {
		return nil, &ClashError{Kind: kind.Name(), Name: want.GetName()}
	}
	return live, nil
}
