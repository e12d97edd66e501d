// Package pathtree keeps values by path, and finds all those below a folder without looking at the others.
package pathtree

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// Tree maps clean, relative paths to values. A path may be in it without its parents.
type Tree[V any] struct {
	values map[string]V
	// children has, for each folder, the paths directly in it that have a value or lead to one.
	children map[string]map[string]struct{}
}

// New returns an empty tree.
func New[V any]() *Tree[V] {
	return &Tree[V]{values: map[string]V{}, children: map[string]map[string]struct{}{}}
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
	t.values[name] = value
	for ; name != "."; name = path.Dir(name) {
		siblings := t.children[path.Dir(name)]
		if _, linked := siblings[name]; linked {
			return
		}
		if siblings == nil {
			siblings = map[string]struct{}{}
			t.children[path.Dir(name)] = siblings
		}
		siblings[name] = struct{}{}
	}
}

// Delete removes the value of one path, and leaves those below it.
func (t *Tree[V]) Delete(name string) {
	delete(t.values, name)
	for ; name != "."; name = path.Dir(name) {
		if _, hasValue := t.values[name]; hasValue || t.HasChildren(name) {
			return
		}
		delete(t.children, name)
		delete(t.children[path.Dir(name)], name)
	}
}

// HasChildren reports whether any path below a folder has a value.
func (t *Tree[V]) HasChildren(name string) bool { return len(t.children[name]) > 0 }

// Within returns the paths at and below one that have values. A folder comes before what it holds, and the order is always the same.
func (t *Tree[V]) Within(name string) []string { return t.appendWithin(nil, name) }

func (t *Tree[V]) appendWithin(found []string, name string) []string {
	if _, hasValue := t.values[name]; hasValue {
		found = append(found, name)
	}
	if t.HasChildren(name) {
		for _, child := range slices.Sorted(maps.Keys(t.children[name])) {
			found = t.appendWithin(found, child)
		}
	}
	return found
}

// Moved returns what a path at or below from becomes, when from is renamed.
func Moved(name, from, to string) string { return to + strings.TrimPrefix(name, from) }
