package settings

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Files is the machine on which a file is edited.
type Files interface {
	ReadFile(path string) ([]byte, error)
	List(dir string) ([]string, error)
	RealPath(path string) (string, error)
}

// Override says why the program will not have a declared value, although the edited file does.
type Override struct {
	// File is the one that is to blame.
	File    string
	problem string
}

func (o Override) Error() string { return o.problem }

// maxIncludeDepth ends a circle of includes. It is sshd's limit.
const maxIncludeDepth = 16

// heard is a statement as one of all that a program reads.
type heard struct {
	statement
	// file is empty for the edited one.
	file string
	line int
	// via is the edited file's statement that it is, or that includes it. It is nil if there is none.
	via *statement
	// isLater means that it is read after the start of the edited file.
	isLater bool
}

// reading is all the assignments that a program reads, in its order, by what they govern.
type reading struct {
	bySubject map[string][]heard
	// passedOver is set if the program does not read the edited file at all.
	passedOver *Override
}

// reader follows a program through its files.
type reader struct {
	dialect
	reading
	files   Files
	ownPath string
	own     []statement
	reached bool
	// scope is the one that is open, for a dialect in which it goes on from file to file.
	scope string
}

// readAround reads the edited file, which has the given statements, among all that its program reads.
func (f File) readAround(d dialect, own []statement) (_ reading, err error) {
	r := reader{dialect: d, files: f.Machine, own: own, reading: reading{bySubject: map[string][]heard{}}}
	if f.Machine == nil {
		return r.reading, r.hear(own, heard{}, "", 0)
	}
	r.ownPath, err = f.Machine.RealPath(f.Path)
	if err != nil {
		return r.reading, err
	}
	order := orderOf(f)
	for _, pattern := range order.files {
		if err := r.include(pattern, heard{}, 0); err != nil {
			return r.reading, err
		}
	}
	if err := r.include(order.last(r.reading), heard{}, 0); err != nil || r.reached {
		return r.reading, err
	}
	if _, err := f.Machine.ReadFile(order.blame); order.blame != "" && err == nil {
		r.passedOver = &Override{File: order.blame, problem: fmt.Sprintf("%s does not read this file, since %s %s", d.reader, order.blame, order.why)}
	}
	clear(r.bySubject)
	r.reached = true
	return r.reading, r.hear(own, heard{}, "", 0)
}

// include reads the files that match a pattern. from is the statement that names them.
func (r *reader) include(pattern string, from heard, depth int) error {
	if pattern == "" || r.files == nil || depth > maxIncludeDepth {
		return nil
	}
	for _, path := range r.glob(pattern) {
		if real, err := r.files.RealPath(path); err == nil && real == r.ownPath {
			if r.reached {
				continue
			}
			r.reached = true
			if err := r.hear(r.own, heard{statement: from.statement}, "", depth); err != nil {
				return err
			}
			continue
		}
		data, err := r.files.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EISDIR) || errors.Is(err, syscall.ENOTDIR) {
			continue
		}
		if err != nil {
			return fmt.Errorf("see whether another file overrides it: %w", err)
		}
		text := strings.TrimPrefix(string(data), byteOrderMark)
		from.file = path
		if err := r.hear(r.read(text), from, text, depth); err != nil {
			return err
		}
	}
	return nil
}

// hear takes in the statements of one file, which from names. text is that file's, unless it is the edited one.
func (r *reader) hear(all []statement, from heard, text string, depth int) error {
	line := 1
	counted := 0
	for i, st := range all {
		if st.role == heading || r.scope == "" {
			r.scope = st.scope
		}
		if st.role != assignment {
			continue
		}
		h := heard{statement: st, file: from.file, via: from.via, isLater: r.reached}
		if from.file == "" {
			h.via = &all[i]
		} else {
			line += strings.Count(text[counted:st.start], "\n")
			counted = st.start
			h.line = line
		}
		switch {
		case r.leaksSection:
			h.scope = r.scope
		case r.firstWins && st.section == "" && from.file != "": // within a Match block, so is all that it includes
			h.scope = from.scope
			h.strong = from.strong
		}
		subject := r.subject(h.scope, st.key)
		r.bySubject[subject] = append(r.bySubject[subject], h)
		for _, pattern := range st.includes {
			if err := r.include(r.absolute(pattern, from.file), h, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// absolute resolves a pattern against the file that has it.
func (r *reader) absolute(pattern, file string) string {
	if filepath.IsAbs(pattern) {
		return pattern
	}
	if file == "" {
		file = r.ownPath
	}
	return filepath.Join(filepath.Dir(file), pattern)
}

// glob returns the paths that match, sorted. The edited file is among them even if it is yet to be made.
func (r *reader) glob(pattern string) []string {
	if !strings.ContainsAny(pattern, "*?[") {
		return []string{pattern}
	}
	var paths []string
	base := filepath.Base(pattern)
	for _, dir := range r.glob(filepath.Dir(pattern)) {
		names, _ := r.files.List(dir) // mostly it is missing
		if real, err := r.files.RealPath(dir); err == nil && real == filepath.Dir(r.ownPath) {
			names = slices.Compact(slices.Sorted(slices.Values(append(names, filepath.Base(r.ownPath)))))
		}
		for _, name := range names {
			if matches, _ := filepath.Match(base, name); matches && name[0] != '.' {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
	}
	return paths
}

// inEffect returns those of one subject's statements that make up its value.
func inEffect[T any](d dialect, all []T, of func(T) statement) []T {
	if len(all) == 0 {
		return nil
	}
	if d.firstWins && !of(all[0]).adds {
		strong := slices.IndexFunc(all, func(item T) bool { return of(item).strong })
		if strong > 0 {
			return []T{all[0], all[strong]}
		}
		return all[:1]
	}
	for i, item := range slices.Backward(all) {
		if !of(item).adds {
			return all[i:]
		}
	}
	return all
}

// live returns the statements, of any file, that make up the value of a setting.
func (d *draft) live(t target) []heard {
	return inEffect(d.dialect, d.reading.bySubject[d.subject(t.scope, t.key)], func(h heard) statement { return h.statement })
}

// beats returns the statement that keeps the program from having what is declared.
func (d *draft) beats(t target) (winner heard, found bool) {
	live := d.live(t)
	var i int
	switch {
	case t.removes() || len(live) == 0:
		return heard{}, false
	case t.Words != nil:
		i = d.spoilsWords(t, live)
	case len(t.values) == 1 && !d.repeats(t.key):
		i = slices.IndexFunc(live, func(h heard) bool { return !h.adds && !d.agrees(h.statement, t, t.values[0]) })
	default:
		i = d.spoilsList(t, live)
	}
	if i < 0 {
		return heard{}, false
	}
	return live[i], true
}

// spoilsList returns the index of a statement that takes from the values of a key that repeats, or -1.
func (d *draft) spoilsList(t target, live []heard) int {
	isLost := func(value string) bool {
		return !slices.ContainsFunc(live, func(h heard) bool { return d.agrees(h.statement, t, value) })
	}
	if first := live[0]; first.file != "" && first.isLater && !first.adds && slices.ContainsFunc(t.values, isLost) {
		return 0
	}
	return slices.IndexFunc(live, func(h heard) bool { return h.file != "" && d.spoils(t, h.statement, h.isLater) })
}

// overrides lists the settings that the program will not have.
func (d *draft) overrides(targets []target) (all []Override) {
	for _, t := range targets {
		if d.reading.passedOver != nil && !t.removes() {
			return []Override{*d.reading.passedOver}
		}
		winner, loses := d.beats(t)
		if !loses {
			continue
		}
		where := fmt.Sprintf("%s:%d", winner.file, winner.line)
		if winner.file == "" {
			where = fmt.Sprintf("line %d", 1+strings.Count(d.text[:winner.start], "\n"))
		}
		problem := fmt.Sprintf("%s is overridden by %s, which %s takes instead; set it there, or remove it there", t.Key, where, d.reader)
		if winner.adds && t.Words == nil && d.firstWins {
			problem = fmt.Sprintf("%s has more values at %s, which %s adds to these; list them too, remove them there, or use words", t.Key, where, d.reader)
		}
		all = append(all, Override{File: winner.file, problem: problem})
	}
	return all
}
