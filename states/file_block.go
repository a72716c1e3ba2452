package states

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"trueup/internal/host"
	"trueup/internal/resource"
	"trueup/states/internal/lines"
)

// Lines between two markers, in a file that something else owns.
//
// The markers are `# BEGIN trueup NAME` and `# END trueup NAME`. If one is missing or repeated, that
// is an error, and the file is left alone. The rest of the file is kept as for `file_line`. In sshd's
// configuration, a new block without a `Match` line of its own goes above the first `Match`.
//
//	file_block "history" {
//	  path    = "/etc/bash.bashrc"
//	  content = <<-EOT
//	    HISTSIZE=10000
//	    HISTTIMEFORMAT='%F %T '
//	  EOT
//	}
type fileBlock struct {
	editArgs
	createArg
	// What tells this block from others in the file.
	Name string `arg:"name,label"`
	// With `"absent"`, the markers go too.
	Ensure string `arg:"ensure,early" default:"present" enum:"present,absent"`
	// The lines between the markers.
	Content *string `arg:"content"`
	// What starts a comment in this file.
	Comment string `arg:"comment,early" default:"#"`
	// A complete line to use as the first marker.
	Begin string `arg:"begin,early"`
	// A complete line to use as the last marker.
	End string `arg:"end,early"`
	// With false, there are no markers: the lines are added unless the file has them in a row already.
	Markers bool `arg:"markers,early" default:"true"`
	// Add a new block after the last line that matches this pattern. Without one that does, it goes at the end.
	After string `arg:"after"`
	// Add a new block before the first line that matches this pattern.
	Before string `arg:"before"`

	place placement
}

var _ interface {
	resource.HasTraits
	resource.Validator
	resource.Related
	resource.Implier
	resource.SecretWriter
} = (*fileBlock)(nil)

func (f *fileBlock) Validate(known resource.Known) error {
	begin, end := f.markers()
	if f.Content != nil {
		if body := lines.Split(*f.Content).Lines; findMarker(body, begin) != nil || findMarker(body, end) != nil {
			return resource.BadArg("content", "it holds one of the block's own markers")
		}
	}
	if !f.Markers && f.Content == nil && !known.IsLate("content") {
		return resource.BadArg("content", "without markers, only this tells which lines are meant")
	}
	if strings.TrimSpace(begin) == strings.TrimSpace(end) {
		return resource.BadArg("end", "the two markers must differ")
	}
	return errors.Join(
		plainText("name", f.Name, ""),
		plainText("comment", f.Comment, ""),
		plainText("begin", f.Begin, ""),
		plainText("end", f.End, ""),
		needed(known, f.Ensure, given{"content", f.Content != nil}),
		f.place.compile(f.Path, f.After, f.Before),
	)
}

func (f *fileBlock) Relations(resource.Known) resource.Relations {
	begin, _ := f.markers()
	r := editRelations(f.Path, f.Ensure, resource.Block.Named(begin).In(f.Path))
	r.Wants = f.wantLines(f.Ensure)
	if f.Content != nil {
		r.Wants = f.wantLines(f.Ensure, lines.Split(*f.Content).Lines...)
	}
	return r
}

func (f *fileBlock) Plan(_ context.Context, h *host.Reader) ([]resource.Change, error) {
	whySecret := f.whyAdded(f.Ensure, "content")
	if !f.Markers {
		return f.edit(setOrRemove(f.Ensure, "the lines"), f.Create, whySecret, byLine(f.rewriteUnmarked)).plan(h)
	}
	e := f.edit(setOrRemove(f.Ensure, "the block"), f.Create, whySecret, byLine(f.rewriteMarked))
	begin, end := f.markers()
	e.wording = begin + "\n" + end
	return e.plan(h)
}

func (f *fileBlock) markers() (begin, end string) {
	return cmp.Or(f.Begin, f.Comment+" BEGIN trueup "+f.Name), cmp.Or(f.End, f.Comment+" END trueup "+f.Name)
}

func findMarker(all []string, marker string) (found []int) {
	for i, line := range all {
		if strings.TrimSpace(line) == strings.TrimSpace(marker) {
			found = append(found, i)
		}
	}
	return found
}

// rewriteUnmarked finds the block by its own lines.
func (f *fileBlock) rewriteUnmarked(t *lines.Text) error {
	body := lines.Split(*f.Content).Lines
	found := false
	for i := len(t.Lines) - len(body); i >= 0 && len(body) > 0; i-- {
		if i+len(body) <= len(t.Lines) && slices.Equal(t.Lines[i:i+len(body)], body) {
			found = true
			if f.Ensure == absent {
				t.Replace(i, i+len(body))
			}
		}
	}
	if !found && f.Ensure == present {
		f.place.insert(t, body...)
	}
	return nil
}

func (f *fileBlock) rewriteMarked(t *lines.Text) error {
	begin, end := f.markers()
	begins := findMarker(t.Lines, begin)
	ends := findMarker(t.Lines, end)
	if len(begins) == 0 && len(ends) == 0 {
		if f.Ensure == present {
			f.place.insert(t, slices.Concat([]string{begin}, lines.Split(*f.Content).Lines, []string{end})...)
		}
		return nil
	}
	if len(begins) != 1 || len(ends) != 1 || begins[0] > ends[0] {
		return fmt.Errorf("it has %d of %q and %d of %q, where one must follow the other; mend that by hand", len(begins), begin, len(ends), end)
	}
	first := begins[0]
	last := ends[0]
	if f.Ensure == absent {
		t.Replace(first, last+1)
	} else if body := lines.Split(*f.Content).Lines; !slices.Equal(t.Lines[first+1:last], body) {
		t.Replace(first+1, last, body...)
	}
	return nil
}
