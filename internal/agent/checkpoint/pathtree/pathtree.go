// Package pathtree keeps values by path, and finds all those below a folder without looking at the others.
package pathtree

import (
	"path"
	"slices"
	"strings"
)

// Tree maps clean, relative paths to values. A path may be in it without its parents.
type Tree[V any] struct {
	values map[string]V
	// folders has each path below which another has a value.
	folders map[string]*folder
}

// folder has the paths directly in it that have a value or lead to one.
type folder struct {
	count int
	// names takes less room than a set. It may also have paths that have gone, and so have one twice.
	names []string
}

// New returns an empty tree.
func New[V any]() *Tree[V] {
	return &Tree[V]{values: map[string]V{}, folders: map[string]*folder{}}
}

// From returns a tree with the values of a map.
func From[V any](values map[string]V) *Tree[V] {
	t := New[V]()
	for name, value := range values {
		t.Set(name, value)
	}
	return t
}

// Get returns the value of a path, and whether it has one.
func (t *Tree[V]) Get(name string) (V, bool) {
	value, found := t.values[name]
	return value, found
}

// Values returns the tree's own map, which the caller must not change.
func (t *Tree[V]) Values() map[string]V { return t.values }

// Set gives a path a value.
func (t *Tree[V]) Set(name string, value V) {
	wasLinked := t.isLinked(name)
	t.values[name] = value
	for ; name != "." && !wasLinked; name = path.Dir(name) {
		parent := path.Dir(name)
		wasLinked = t.isLinked(parent)
		if t.folders[parent] == nil {
			t.folders[parent] = &folder{}
		}
		t.folders[parent].count++
		t.folders[parent].names = append(t.folders[parent].names, name)
	}
}

func (t *Tree[V]) isLinked(name string) bool {
	_, hasValue := t.values[name]
	return hasValue || t.HasChildren(name)
}

// Delete removes the value of one path, and leaves those below it.
func (t *Tree[V]) Delete(name string) {
	if _, hasValue := t.values[name]; !hasValue {
		return
	}
	delete(t.values, name)
	for ; name != "." && !t.isLinked(name); name = path.Dir(name) {
		parent := t.folders[path.Dir(name)]
		parent.count--
		if parent.count == 0 {
			delete(t.folders, path.Dir(name))
		} else if len(parent.names) > 2*parent.count {
			parent.names = t.childrenOf(parent)
		}
	}
}

// HasChildren reports whether any path below a folder has a value.
func (t *Tree[V]) HasChildren(name string) bool { return t.folders[name] != nil }

// Children returns, in order, the paths directly in a folder that have values.
func (t *Tree[V]) Children(name string) []string {
	if !t.HasChildren(name) {
		return nil
	}
	return slices.DeleteFunc(t.childrenOf(t.folders[name]), func(child string) bool {
		_, hasValue := t.values[child]
		return !hasValue
	})
}

func (t *Tree[V]) childrenOf(f *folder) []string {
	names := make([]string, 0, f.count)
	for _, name := range f.names {
		if t.isLinked(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Within returns the paths at and below one that have values. A folder comes before what it holds, and the order is always the same.
func (t *Tree[V]) Within(name string) []string { return t.appendWithin(nil, name) }

func (t *Tree[V]) appendWithin(found []string, name string) []string {
	if _, hasValue := t.values[name]; hasValue {
		found = append(found, name)
	}
	if t.HasChildren(name) {
		for _, child := range t.childrenOf(t.folders[name]) {
			found = t.appendWithin(found, child)
		}
	}
	return found
}

// Moved returns what a path at or below from becomes, when from is renamed.
func Moved(name, from, to string) string { return to + strings.TrimPrefix(name, from) }

// IsWithin reports whether a path is a folder, or below it.
func IsWithin(name, folder string) bool { return name == folder || strings.HasPrefix(name, folder+"/") }
