package push

import (
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"

	"trueup/internal/event"
)

// errandOverPipes has an agent in this process do an errand.
func errandOverPipes(t *testing.T, e *Errand) *answer {
	t.Helper()
	agentIn, toAgent := io.Pipe()
	fromAgent, agentOut := io.Pipe()
	served := make(chan error)
	go func() { served <- Serve(t.TempDir(), agentIn, agentOut) }()
	c := &connection{stdin: toAgent, in: newListener(fromAgent)}
	got, err := c.awaitAnswer(t.Context(), e, make(chan *speaker, 1), func(event.Event) {})
	if err := errors.Join(err, toAgent.Close(), <-served); err != nil {
		t.Fatal(err)
	}
	return got
}

func TestAnErrandBringsFacts(t *testing.T) {
	got := errandOverPipes(t, &Errand{Facts: []string{"user.uid", "os"}})
	if string(got.Facts["user.uid"]) != strconv.Itoa(os.Geteuid()) || !strings.HasPrefix(string(got.Facts["os"]), "{") {
		t.Errorf("the answer is %q, %s", got.Error, got.Facts)
	}
	if got := errandOverPipes(t, &Errand{Facts: []string{"nonesuch"}}); !strings.Contains(got.Error, "nonesuch") {
		t.Errorf("an unknown fact gives %+v", got)
	}
}
