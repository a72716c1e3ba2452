package config

import "trueup/internal/lang"

// Spelling returns what the states spell out in clear for a resource that has been resolved. It is nil
// for states that a program has written.
func (r *Resource) Spelling() *lang.Spelling {
	s := r.instance.scope
	if s.Generated {
		return nil
	}
	spelling := s.files.NewSpelling()
	err := s.later(func() {
		for _, field := range r.Type.Args() {
			if r.instance.block.attr(field.Name) == nil {
				spelling.AddWording(field.Default)
			} else if !field.Watches {
				spelling.AddArgument(r.instance.arg(field).value)
			}
		}
	})
	if err != nil {
		return nil
	}
	return spelling
}
