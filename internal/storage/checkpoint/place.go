package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/store"
)

// Place is where a checkpoint's URL points.
type Place struct {
	store.Retrying
	Path string
	// Memory is the reader's. A generation that would not fit is refused.
	Memory protocol.MemoryLimit
	Recent *Recent
	// Foreign says that a place which is copied from is in another store.
	Foreign bool
	// InFolder says that the store is a program's own folder, where the place is StateFolder.
	InFolder bool
	// refers says that the place is a pin's, and that its objects are those of the checkpoint.
	refers bool
	// within is the folder below the checkpoint's own, with a slash at its end, if this place holds a pin or unverified files.
	within string
}

// StateFolder holds what jobwire knows of a program's folder on a volume that outlives the pod.
const StateFolder = protocol.ReservedPrefix + "state"

// The folders of a checkpoint.
const (
	outputs     = "outputs/"
	generations = "generations/"
	data        = "data/"
	unverified  = "unverified/"
	pins        = "pins/"
)

// Unverified returns the place of files that no generation holds. It has the layout of a checkpoint, under a name of its own.
func (p Place) Unverified(name string) Place {
	p.within = unverified + name + "/"
	return p
}

// Outputs returns the place of a member's /outputs. It too has the layout of a checkpoint.
func (p Place) Outputs(rank int) Place {
	p.within = fmt.Sprint(outputs, rank, "/")
	return p
}

// UnverifiedNames returns the names under which such files have been uploaded, in order.
func (p Place) UnverifiedNames(ctx context.Context) ([]string, error) {
	return p.namesIn(ctx, unverified)
}

// namesIn returns the names of the places in a folder that have a manifest, in order.
func (p Place) namesIn(ctx context.Context, folder string) ([]string, error) {
	names := map[string]bool{}
	err := p.Scan(ctx, p.key(folder), func(o store.Object) {
		if name, rest, _ := strings.Cut(strings.TrimPrefix(o.Key, p.key(folder)), "/"); strings.HasPrefix(rest, generations) && strings.HasSuffix(rest, ".json") {
			names[name] = true
		}
	})
	return slices.Sorted(maps.Keys(names)), err
}

// Below returns the paths of the checkpoints at any depth below the place, in order.
func (p Place) Below(ctx context.Context) ([]string, error) {
	paths := map[string]bool{}
	err := p.Scan(ctx, strings.TrimPrefix(p.Path+"/", "/"), func(o store.Object) {
		if above, rest, found := strings.Cut("/"+o.Key, "/"+protocol.CheckpointFolder+"/"); found && strings.Contains(rest, generations) {
			paths[strings.TrimPrefix(above, "/")] = true
		}
	})
	return slices.Sorted(maps.Keys(paths)), err
}

// key keeps all of a checkpoint in one folder, which readers of results pass over.
func (p Place) key(name string) string {
	if p.InFolder {
		return StateFolder + "/" + p.within + name
	}
	return strings.TrimPrefix(p.Path+"/", "/") + protocol.CheckpointFolder + "/" + p.within + name
}

func (p Place) objectKey(name string) string {
	if p.refers {
		p.within = ""
	}
	return p.key(data + name)
}

// holding returns the place as it has the objects of one of its manifests.
func (p Place) holding(g *Generation) Place {
	p.refers = strings.HasPrefix(p.within, pins) && !g.IsFormat1
	return p
}

// numberOf returns zero for a key that is no manifest's.
func (p Place) numberOf(key string) int {
	if number, err := strconv.Atoi(strings.TrimSuffix(path.Base(key), ".json")); err == nil && number > 0 && key == p.manifestKey(number) {
		return number
	}
	return 0
}

func (p Place) manifestKey(number int) string {
	return p.key(fmt.Sprintf("%s%08d.json", generations, number))
}

// Numbers returns those of the generations that exist, newest first.
func (p Place) Numbers(ctx context.Context) (numbers []int, err error) {
	objects, err := p.List(ctx, p.key(generations))
	for _, o := range objects {
		if number := p.numberOf(o.Key); number > 0 {
			numbers = append(numbers, number)
		}
	}
	slices.SortFunc(numbers, func(a, b int) int { return b - a })
	return numbers, err
}

// Generation reads a manifest. Generation 0 is the empty folder that every job begins with. The caller must not change the result.
func (p Place) Generation(ctx context.Context, number int) (*Generation, error) {
	var shared *Generation
	var entries entryList
	g, sum, err := p.scanManifest(ctx, number, func(sum string) {
		shared = p.Recent.find(sum)
		entries = entryList{memory: p.Memory}
	}, func(e Entry) {
		if shared == nil {
			entries.add(e)
		}
	})
	if err != nil {
		return nil, err
	}
	if shared != nil {
		return shared, nil
	}
	if err := p.Memory.Check(entries.count, entries.bytes); err != nil {
		return nil, err
	}
	g.Entries = entries.sorted()
	p.Recent.remember(sum, g)
	return g, nil
}

// OwnPart reads of a manifest only one member's entries and the folders, so that the others' files cost no memory.
func (p Place) OwnPart(ctx context.Context, number, rank int) (*Generation, error) {
	var entries entryList
	lastFolder := ""
	g, _, err := p.scanManifest(ctx, number, func(string) { entries = entryList{memory: p.Memory} }, func(e Entry) {
		if e.Rank == rank || (e.Kind == Folder && e.Path != lastFolder) {
			entries.add(e)
		}
		if e.Kind == Folder {
			lastFolder = e.Path
		}
	})
	if err := cmp.Or(err, p.Memory.Check(entries.count, entries.bytes)); err != nil {
		return nil, err
	}
	g.Entries = entries.sorted()
	return g, nil
}

// Summary is a generation without its entries, and their size.
type Summary struct {
	*Generation
	Files int
	Bytes int64
}

// Summary reads a manifest of any size in little memory.
func (p Place) Summary(ctx context.Context, number int) (s Summary, err error) {
	g, _, err := p.scanManifest(ctx, number, func(string) { s = Summary{} }, func(e Entry) {
		if e.Kind == File {
			s.Files++
			s.Bytes += e.Size
		}
	})
	s.Generation = g
	return s, err
}

var errGone = fmt.Errorf("%w: its manifest has gone", ErrDamaged)

// scanManifest visits a generation's entries, and returns the rest of it and its checksum. It calls begin each time that it starts to read.
func (p Place) scanManifest(ctx context.Context, number int, begin func(sum string), visit func(Entry)) (g *Generation, sum string, err error) {
	if number == 0 {
		return &Generation{}, "", nil
	}
	err = p.Read(ctx, p.manifestKey(number), func(text io.Reader) (err error) {
		reader := &manifestReader{begin: begin, visit: visit}
		g, err = reader.read(text)
		sum = reader.sum
		return err
	})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, "", errGone
	case err != nil:
		return nil, "", err
	case g.Number != number:
		return nil, "", fmt.Errorf("%w: its manifest is that of generation %d", ErrDamaged, g.Number)
	}
	return g, sum, nil
}

// Commit makes a generation exist. It fails with store.ErrChanged if one has its number.
func (p Place) Commit(ctx context.Context, g *Generation) error {
	text := newManifestText(g)
	p.Recent.remember(text.sum, g)
	return p.Put(ctx, p.manifestKey(g.Number), text, text.size(), store.IfNotExists)
}

// maxListings is how many generations' objects are listed apart, so that those which wait to be pruned cost no time.
const maxListings = 8

// Lost returns the objects that a generation needs, and that have gone from the store or been cut short.
func (p Place) Lost(ctx context.Context, g *Generation) (map[string]bool, error) {
	return p.lost(ctx, g.objects())
}

// lost takes the least size of each object.
func (p Place) lost(ctx context.Context, needed map[string]int64) (map[string]bool, error) {
	lost := make(map[string]bool, len(needed))
	numbers := map[string]bool{}
	for name := range needed {
		lost[name] = true
		numbers[name[:strings.IndexByte(name, '-')+1]] = true
	}
	prefixes := slices.Sorted(maps.Keys(numbers))
	if len(prefixes) > maxListings {
		prefixes = []string{""}
	}
	var mutex sync.Mutex
	err := store.Each(ctx, prefixes, func(ctx context.Context, i int) error {
		return p.Scan(ctx, p.objectKey(prefixes[i]), func(o store.Object) {
			mutex.Lock()
			defer mutex.Unlock()
			if name := path.Base(o.Key); o.Size >= needed[name] {
				delete(lost, name)
			}
		})
	})
	// A map keeps the room that it once needed.
	return maps.Collect(maps.All(lost)), err
}

// objects returns the least size of each object that the generation needs.
func (g *Generation) objects() map[string]int64 {
	sizes := map[string]int64{}
	for _, e := range g.Entries {
		noteObjects(sizes, e.Pieces)
	}
	return sizes
}

// Strays returns the objects that some entries have from earlier generations, and that this one does not keep from being pruned.
func (g *Generation) Strays(all []Changes) map[string]bool {
	var kept map[string]int64
	strays := map[string]bool{}
	for _, c := range all {
		for _, e := range c.Written {
			for _, piece := range e.Pieces {
				if sentFor(piece.Object) > g.Number {
					continue
				}
				if kept == nil {
					kept = g.objects()
				}
				if kept[piece.Object] == 0 {
					strays[piece.Object] = true
				}
			}
		}
	}
	return strays
}

func noteObjects(sizes map[string]int64, pieces []Piece) {
	for _, piece := range pieces {
		sizes[piece.Object] = max(sizes[piece.Object], piece.Offset+piece.Size)
	}
}

// Newest returns the first of a list from Numbers, or zero if it is empty.
func Newest(numbers []int) int {
	if len(numbers) == 0 {
		return 0
	}
	return numbers[0]
}
