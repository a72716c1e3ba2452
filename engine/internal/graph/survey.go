package graph

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"trueup/internal/host"
	"trueup/internal/resource"
)

// survey indexes the paths that nodes manage on this machine. It is made when it is first needed, and
// after that a node is asked again only if its turn has changed something.
type survey struct {
	mu sync.Mutex
	// byPath is nil until the first use.
	byPath map[string][]keeping
	byNode map[*Node][]keeping
	// holding counts, for a directory, the paths below it that are to be there.
	holding map[string]int
	// stale has the nodes to ask again, each with its resource as that is by now.
	stale map[*Node]resource.Resource
	// outdated means that it is of an earlier run. That will do for a watch's check, but not for a change.
	outdated bool
}

// keeping is a path that a node manages.
type keeping struct {
	resource.Managed
	node   *Node
	claims bool
}

// view is the states as one node sees them. It implements resource.Declared and resource.Survey.
type view struct {
	*claims
	graph *Graph
	asker *Node
}

// Resurvey notes that what a node manages may have changed with its turn.
func (g *Graph) Resurvey(n *Node, whole resource.Resource) {
	s := &g.survey
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stale == nil {
		s.stale = map[*Node]resource.Resource{}
	}
	s.stale[n] = whole
}

// Survey implements resource.Declared.
func (v view) Survey(ctx context.Context, h *host.Reader) resource.Survey {
	s := &v.graph.survey
	s.mu.Lock()
	defer s.mu.Unlock()
	links := linkResolver{host: h, claims: v.claims, dirs: map[string]string{}}
	defer h.StopNoticing()()
	if s.byPath == nil || (s.outdated && !h.IsObserved()) {
		s.outdated = false
		s.byPath = map[string][]keeping{}
		s.byNode = map[*Node][]keeping{}
		s.holding = map[string]int{}
		for _, n := range v.all {
			if s.stale[n] == nil {
				s.replace(n, links.resolve(n.keepings(ctx, h, n.Latest())))
			}
		}
	}
	for n, whole := range s.stale {
		s.replace(n, links.resolve(n.keepings(ctx, h, whole)))
	}
	s.stale = nil
	return v
}

// Keepers implements resource.Survey.
func (v view) Keepers(path string) []resource.Keeper {
	s := &v.graph.survey
	s.mu.Lock()
	defer s.mu.Unlock()
	var keepers []resource.Keeper
	for _, k := range s.byPath[path] {
		if n := k.node; n.Key != v.asker.Key {
			keepers = append(keepers, resource.Keeper{
				Managed: k.Managed, Address: n.Address, Type: n.Type.Name, Claims: k.claims, Removal: n.Removal, Later: n.Position > v.asker.Position,
			})
		}
	}
	return keepers
}

// Holds implements resource.Survey.
func (v view) Holds(dir string) bool {
	s := &v.graph.survey
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.holding[dir] > 0
}

func (s *survey) replace(n *Node, now []keeping) {
	for _, k := range s.byNode[n] {
		s.byPath[k.Path] = slices.DeleteFunc(s.byPath[k.Path], func(other keeping) bool { return other.node == n })
		s.count(k, -1)
	}
	s.byNode[n] = now
	for _, k := range now {
		s.byPath[k.Path] = append(s.byPath[k.Path], k)
		s.count(k, 1)
	}
}

func (s *survey) count(k keeping, by int) {
	if k.node.Removal {
		return
	}
	for dir := range resource.Ancestors(k.Path) {
		s.holding[dir] += by
	}
}

// keepings lists what a node manages, under the names that it knows.
func (n *Node) keepings(ctx context.Context, h *host.Reader, r resource.Resource) []keeping {
	var all []keeping
	implied := map[string]bool{}
	if implier, ok := r.(resource.Implier); ok && !n.isStep() {
		for _, managed := range implier.Manages(ctx, h) {
			implied[managed.Path] = true
			isClaim := func(c resource.Claim) bool { return c.Thing == resource.Path.Named(managed.Path) }
			all = append(all, keeping{Managed: managed, node: n, claims: slices.ContainsFunc(n.Claims, isClaim)})
		}
	}
	add := func(thing resource.Thing, own, below resource.Aspects, claims bool) {
		if thing.Kind == resource.Path && !implied[thing.Name] {
			all = append(all, keeping{Managed: resource.Managed{Path: thing.Name, Own: own, Below: below}, node: n, claims: claims})
		}
	}
	for _, claim := range n.Claims {
		add(claim.Thing, resource.Everything, resource.Everything, true)
	}
	for _, thing := range n.Edits {
		add(thing, resource.Presence|resource.SomeContent, 0, false)
	}
	for _, thing := range n.Offers {
		add(thing, resource.Presence, resource.Presence, false)
	}
	for _, guard := range n.Guards {
		guards, _ := guard.Resolve() // its turn reports the error
		for _, path := range guards.Creates {
			add(resource.Path.Named(path), resource.Relied, 0, false)
		}
	}
	return all
}

// linkResolver follows the links that the states declare, and otherwise those on the machine.
type linkResolver struct {
	host   *host.Reader
	claims *claims
	dirs   map[string]string
}

// resolve adds each path under its name without links, where that is another. A link as the last
// name is followed too for an edit and for an offer, as their resources do.
func (l linkResolver) resolve(written []keeping) []keeping {
	all := slices.Clone(written)
	for _, k := range written {
		names := []string{k.Path, filepath.Join(l.follow(filepath.Dir(k.Path)), filepath.Base(k.Path))}
		if k.Own.Has(resource.SomeContent) || (k.Below != 0 && !k.claims) {
			names = append(names, l.follow(k.Path))
		}
		if k.Top != "" {
			k.Top = l.follow(k.Top)
		}
		for _, name := range slices.Compact(names)[1:] {
			k.Path = name
			all = append(all, k)
		}
	}
	return all
}

func (l linkResolver) follow(path string) string {
	if resolved, known := l.dirs[path]; known {
		return resolved
	}
	l.dirs[path] = path // this ends a loop of links
	if path == "/" || !strings.HasPrefix(path, "/") {
		return path
	}
	resolved := filepath.Join(l.follow(filepath.Dir(path)), filepath.Base(path))
	if declared := l.claims.nodes[resource.Path.Named(path)]; declared != nil && declared[0].LinksTo != "" {
		resolved = l.follow(declared[0].LinksTo)
	} else if onMachine, err := l.host.RealPath(resolved); err == nil {
		resolved = onMachine
	}
	l.dirs[path] = resolved
	return resolved
}
