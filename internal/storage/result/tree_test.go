package result

import (
	"errors"
	"strings"
	"testing"

	"jobwire.io/jobwire/test/expect"
)

func TestLinksAreFollowedAsTheContainerSawThem(t *testing.T) {
	m := newMemory(nil)
	large := strings.Repeat("x", smallFile+1)
	tree := &Tree{}
	root := folder(t, files{
		"a/b/model": large, "a/note": "inner", "note": "outer", "latest": "->/outputs/a/b", "best": "->latest/model", "tricky": "->latest/../note",
		"round": "->../outputs/note", "token": "->/etc/passwd", "up": "->../../../../etc/passwd", "loop": "->loop", "dangling": "->nothing",
		".jobwire-manifest.json": "{}", "lost+found/": "",
	})
	expect.Error(t, errors.Join(tree.Add(root), pod{}.saveFrom(t.Context(), m.at(main0), root)), "")
	expect.Equal(t, load(t, m.at(main0)).Files, files{
		"a/b/model": large, "a/note": "inner", "note": "outer", "latest": "->a/b", "best": "->latest/model", "tricky": "->a/note", "round": "->note",
	})
	expect.Equal(t, m.plain(), files{"a/b/model": large, "a/note": "inner", "note": "outer", "best": large, "tricky": "inner", "round": "outer"})
	const nowhere = " (a link to nothing inside /outputs)"
	expect.Equal(t, tree.Skipped, []string{".jobwire-manifest.json (a reserved name)", "dangling" + nowhere, "loop" + nowhere, "token" + nowhere, "up" + nowhere})
}

func TestContainersThatShareAPlaceMustNotShareAName(t *testing.T) {
	for want, second := range map[string]files{"": {"dir/b": ""}, "dir/a": {"dir/a": ""}, "dir": {"dir": ""}} {
		tree := &Tree{}
		if want != "" {
			want = "two containers wrote " + want + ", and share one place; put {container} in jobwire.io/output"
		}
		expect.Error(t, errors.Join(tree.Add(folder(t, files{"dir/a": ""})), tree.Add(folder(t, second))), want)
	}
}
