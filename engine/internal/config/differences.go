package config

import (
	"trueup/engine/internal/usertype"
	"trueup/internal/resource"
)

// Differences names the arguments in which two resources of one type differ, as far as load can
// tell. Late values count as equal only if the same text gives both, in the same place.
func Differences(a, b *Resource) []string {
	return differences(a, b, func(field resource.Field) bool {
		argA := a.instance.arg(field)
		argB := b.instance.arg(field)
		switch {
		case argA.isUnknowable() || argB.isUnknowable():
			return true
		case argA.status() == known && argB.status() == known:
			return a.binding.Same(field.Name, b.binding)
		}
		return a.instance.writesSame(b.instance, field.Name)
	})
}

// DifferencesNow is Differences during a run. It leaves out the arguments that are still late.
func DifferencesNow(a, b *Resource) []string {
	l := a.instance.scope.loader
	l.mu.Lock()
	defer l.mu.Unlock()
	waits := func(r *Resource, arg string) bool { return !r.complete && r.Known.IsLate(arg) }
	return differences(a, b, func(field resource.Field) bool {
		return waits(a, field.Name) || waits(b, field.Name) || a.binding.Same(field.Name, b.binding)
	})
}

func differences(a, b *Resource, same func(resource.Field) bool) []string {
	var names []string
	for i, field := range a.Type.Args() {
		namesTheThing := i == 0 && field.Label // the claim has compared that, in its own way
		if !field.Watches && !namesTheThing && !same(field) {
			names = append(names, field.Name)
		}
	}
	if own, ok := a.binding.(*usertype.Binding); ok && !own.SameCommands(b.binding.(*usertype.Binding)) {
		names = append(names, "their type's commands; if they are two things, tell them apart by an argument with identity = true")
	}
	return names
}

// writesSame reports whether two blocks of one module instance have the same text for an argument.
func (i *instance) writesSame(other *instance, arg string) bool {
	if i.scope != other.scope || i.block == other.block || i.key != other.key {
		return false
	}
	return i.scope.files.Text(i.rangeOf(arg)) == i.scope.files.Text(other.rangeOf(arg))
}
