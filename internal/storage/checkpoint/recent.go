package checkpoint

import (
	"sync"
	"weak"
)

// Recent remembers the last manifest that was written or read, for as long as anybody uses its generation.
// A committer and the member in its process then share one copy. A nil one remembers nothing.
type Recent struct {
	mutex      sync.Mutex
	sum        string
	generation weak.Pointer[Generation]
}

func (r *Recent) remember(sum string, g *Generation) {
	if r == nil {
		return
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.sum = sum
	r.generation = weak.Make(g)
}

func (r *Recent) find(sum string) *Generation {
	if r == nil {
		return nil
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.sum != sum {
		return nil
	}
	return r.generation.Value()
}
