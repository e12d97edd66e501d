package mutate

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
)

// patch records JSON patch operations. Each function below makes one change twice,
// to the decoded pod and as an operation, so later steps see what earlier ones did.
// Slices are replaced and never changed in place, because operations may share them.
type patch struct {
	operations []jsonpatch.Operation
}

// newPatch has room for a pod with the label alone.
func newPatch() patch { return patch{operations: make([]jsonpatch.Operation, 0, 24)} }

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

func add[T any](p *patch, path string, value T) {
	p.operations = append(p.operations, jsonpatch.Operation{Operation: "add", Path: path, Value: value})
}

func (p *patch) remove(path string) {
	p.operations = append(p.operations, jsonpatch.Operation{Operation: "remove", Path: path})
}

func set[T any](p *patch, path string, field *T, value T) {
	*field = value
	add(p, path, value)
}

func (p *patch) setKey(path string, values *map[string]string, key, value string) {
	if len(*values) == 0 {
		*values = map[string]string{key: value}
		add(p, path, map[string]string{key: value})
		return
	}
	(*values)[key] = value
	add(p, path+"/"+pointerEscaper.Replace(key), value)
}

func (p *patch) removeKey(path string, values map[string]string, key string) {
	if _, found := values[key]; found {
		delete(values, key)
		p.remove(path + "/" + pointerEscaper.Replace(key))
	}
}

func insert[T any](p *patch, path string, list *[]T, at int, items ...T) {
	switch {
	case len(items) == 0:
		return
	case len(*list) == 0:
		add(p, path, items)
	default:
		for i, item := range items {
			add(p, path+"/"+strconv.Itoa(at+i), item)
		}
	}
	*list = slices.Concat((*list)[:at], items, (*list)[at:])
}

func prepend[T any](p *patch, path string, list *[]T, items ...T) { insert(p, path, list, 0, items...) }

func extend[T any](p *patch, path string, list *[]T, items ...T) {
	insert(p, path, list, len(*list), items...)
}

// absent returns the items that have no match in list.
func absent[T any](list, items []T, same func(a, b *T) bool) []T {
	kept := make([]T, 0, len(items))
next:
	for i := range items {
		for j := range list {
			if same(&items[i], &list[j]) {
				continue next
			}
		}
		kept = append(kept, items[i])
	}
	return kept
}

func removeIf[T any](p *patch, path string, list *[]T, unwanted func(T) bool) {
	for i, item := range slices.Backward(*list) {
		if unwanted(item) {
			p.remove(path + "/" + strconv.Itoa(i))
			*list = slices.Concat((*list)[:i], (*list)[i+1:])
		}
	}
}

// fill gives a struct the fields of from that it has not set.
func fill[T any](p *patch, path string, field **T, from *T) {
	if from == nil {
		return
	}
	if *field == nil {
		own := *from
		add(p, path, own)
		*field = &own
		return
	}
	merged := **field
	to := reflect.ValueOf(&merged).Elem()
	source := reflect.ValueOf(from).Elem()
	for i := range to.NumField() {
		if to.Field(i).IsZero() && !source.Field(i).IsZero() {
			to.Field(i).Set(source.Field(i))
			add(p, path+"/"+jsonName(to.Type().Field(i)), source.Field(i).Interface())
		}
	}
	*field = &merged
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}
