package dbserver

import (
	"errors"
	"testing"

	"trueup/internal/host"
)

func TestAsk(t *testing.T) {
	h := host.NewReader()
	answers := NewAnswers(h)
	down := &DownError{Problem: "down"}
	refused := &LoginError{Problem: "refused"}
	for _, step := range []struct {
		name   string
		before func()
		// replies are what the server must be asked for, in order.
		replies []error
		want    error
	}{
		{name: "nothing can have started the server", replies: []error{down}, want: down},
		{name: "neighbours share that", want: down},
		{name: "a change may have started it", before: h.Touch, replies: []error{down, &DownError{Starting: true}, nil}},
		{name: "neighbours share the answer"},
		{name: "a change ends it", before: h.Touch, replies: []error{nil}},
		{name: "so does a statement", before: answers.Forget, replies: []error{refused}, want: refused},
		{name: "a refusal is not kept", replies: []error{nil}},
	} {
		if step.before != nil {
			step.before()
		}
		replies := step.replies
		_, err := Ask(t.Context(), answers, "", "query", func() (int, error) {
			if len(replies) == 0 {
				t.Fatalf("%s: the server is asked too often", step.name)
			}
			reply := replies[0]
			replies = replies[1:]
			return 1, reply
		})
		if !errors.Is(err, step.want) || len(replies) > 0 {
			t.Errorf("%s: got %v, with %d replies left", step.name, err, len(replies))
		}
	}
}
