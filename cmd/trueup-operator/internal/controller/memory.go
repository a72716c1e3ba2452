package controller

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"trueup/cmd/trueup-operator/internal/versions"
)

// pointerTo is an object of some kind.
type pointerTo[T any] interface {
	*T
	client.Object
}

// memory has the conductor's own writes of one kind until the cache has them too. Without it, a turn that has
// just been granted would not be counted in the next round.
type memory[T any, P pointerTo[T]] struct {
	trim    func(P)
	written map[string]write[P]
	// doubtful names the objects whose write has failed in a way that leaves open whether it was made.
	doubtful map[string]bool
}

type write[P any] struct {
	object P
	at     time.Time
}

// unseenFor is how long an object that the cache lacks is taken to be on its way there. After that, the server is asked.
const unseenFor = 5 * time.Second

func newMemory[T any, P pointerTo[T]](trim func(P)) *memory[T, P] {
	return &memory[T, P]{trim: trim, written: map[string]write[P]{}, doubtful: map[string]bool{}}
}

// write makes a request that leaves the server's answer in object.
func (m *memory[T, P]) write(object P, request func() error) error {
	err := request()
	switch {
	case err == nil:
		m.keep(object)
	case !apierrors.IsConflict(err):
		m.doubtful[object.GetName()] = true
	}
	return err
}

func (m *memory[T, P]) keep(object P) {
	m.trim(object)
	m.written[object.GetName()] = write[P]{object: object, at: time.Now()}
}

func (m *memory[T, P]) forget(name string) { delete(m.written, name) }

// over returns the cache's objects by name, with our later writes in their place.
func (m *memory[T, P]) over(ctx context.Context, live client.Reader, cached []T) (map[string]P, error) {
	all := make(map[string]P, len(cached))
	for i := range cached {
		all[P(&cached[i]).GetName()] = &cached[i]
	}
	for name, w := range m.written {
		if all[name] == nil && time.Since(w.at) > unseenFor {
			m.doubtful[name] = true
		}
	}
	for name := range m.doubtful {
		object := P(new(T))
		switch err := live.Get(ctx, client.ObjectKey{Name: name}, object); {
		case apierrors.IsNotFound(err):
			m.forget(name)
		case err != nil:
			return nil, err
		default:
			m.keep(object)
		}
		delete(m.doubtful, name)
	}
	for name, w := range m.written {
		if all[name] == nil || versions.IsLater(w.object, all[name]) {
			all[name] = w.object
		} else {
			m.forget(name)
		}
	}
	return all, nil
}
