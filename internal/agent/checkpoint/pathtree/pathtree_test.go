package pathtree

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestATreeAgreesWithAPlainMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	pick := func() string {
		parts := make([]string, 1+random.IntN(3))
		for i := range parts {
			parts[i] = string(rune('a' + random.IntN(3)))
		}
		return strings.Join(parts, "/")
	}
	tree := New[int]()
	plain := map[string]int{}
	for step := range 5000 {
		if name := pick(); random.IntN(3) == 0 {
			tree.Set(name, step)
			plain[name] = step
		} else {
			tree.Delete(name)
			delete(plain, name)
		}
		folder := pick()
		want := slices.DeleteFunc(slices.Sorted(maps.Keys(plain)), func(name string) bool { return !strings.HasPrefix(name+"/", folder+"/") })
		hasChildren := slices.ContainsFunc(want, func(name string) bool { return name != folder })
		if got := tree.Within(folder); !slices.Equal(got, want) || tree.HasChildren(folder) != hasChildren || len(tree.Within(".")) != len(plain) {
			t.Fatalf("step %d, within %s: got %q, want %q", step, folder, got, want)
		}
	}
}
