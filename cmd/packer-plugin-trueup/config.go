package main

import (
	"github.com/hashicorp/hcl/v2/hcldec"
	"github.com/hashicorp/packer-plugin-sdk/common"
	"github.com/zclconf/go-cty/cty"
)

// settings are the provisioner's arguments. docs/images.md describes them.
type settings struct {
	common.PackerConfig `mapstructure:",squash"`

	Source        string            `mapstructure:"source"`
	Vars          map[string]string `mapstructure:"vars"`
	SensitiveVars map[string]string `mapstructure:"sensitive_vars"`
	VarFiles      []string          `mapstructure:"var_files"`
	Host          string            `mapstructure:"host"`
	Seal          bool              `mapstructure:"seal"`
	SealUsers     []string          `mapstructure:"seal_users"`
	// Sudo is nil if the template does not set it.
	Sudo      *bool  `mapstructure:"sudo"`
	Binary    string `mapstructure:"binary"`
	Install   bool   `mapstructure:"install"`
	FirstBoot bool   `mapstructure:"first_boot"`
	Manifest  string `mapstructure:"manifest"`
}

// ConfigSpec implements packer.Provisioner.
func (*provisioner) ConfigSpec() hcldec.ObjectSpec {
	list := cty.List(cty.String)
	values := cty.Map(cty.String)
	spec := hcldec.ObjectSpec{}
	for name, kind := range map[string]cty.Type{
		"source": cty.String, "vars": values, "sensitive_vars": values, "var_files": list, "host": cty.String, "seal": cty.Bool, "seal_users": list,
		"sudo": cty.Bool, "binary": cty.String, "install": cty.Bool, "first_boot": cty.Bool, "manifest": cty.String,
	} {
		spec[name] = &hcldec.AttrSpec{Name: name, Type: kind}
	}
	return spec
}
