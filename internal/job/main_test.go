package job

import (
	"flag"
	"testing"
)

// TestMain seeds the property tests. -rapid.seed=0 makes them random.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}
