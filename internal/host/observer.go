package host

// Observer is told what a Reader looks at, just before it does. That is how a watch learns which
// changes of the machine bear on a resource, whatever its type.
type Observer interface {
	// Path names a path whose presence, owner or mode matters. With content, so does what the file or directory holds.
	Path(path string, content bool)
	// Unit names one of systemd's units.
	Unit(name string)
}

// NoticePath tells the Observer, if there is one, of a path. Code that reads one without the Reader calls it.
func (r *Reader) NoticePath(path string, content bool) {
	if r.IsObserved() && r.unobserved.Load() == 0 {
		r.machine.Observer.Path(path, content)
	}
}

// NoticeUnit tells the Observer, if there is one, of a unit.
func (r *Reader) NoticeUnit(name string) {
	if r.IsObserved() && r.unobserved.Load() == 0 {
		r.machine.Observer.Unit(name)
	}
}

// IsObserved reports whether the Reader has an Observer.
func (r *Reader) IsObserved() bool { return r.machine.Observer != nil }

// StopNoticing keeps the Observer from being told, until resume is called. It is for a look on behalf of all resources.
func (r *Reader) StopNoticing() (resume func()) {
	r.unobserved.Add(1)
	return func() { r.unobserved.Add(-1) }
}

func (r *Reader) userTable() (userTable, error) {
	r.NoticePath("/etc/passwd", true)
	return r.users.get("/etc/passwd", parseUsers)
}

func (r *Reader) groupTable() (groupTable, error) {
	r.NoticePath("/etc/group", true)
	return r.groups.get("/etc/group", parseGroups)
}
