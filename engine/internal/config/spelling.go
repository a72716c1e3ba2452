package config

import "trueup/internal/lang"

// Spelling returns what the states spell out in clear for a resource that has been resolved. It is nil
// for states that a program has written, and for a resource without a block.
func (r *Resource) Spelling() *lang.Spelling {
	if r.instance == nil || r.instance.scope.Generated {
		return nil
	}
	s := r.instance.scope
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
