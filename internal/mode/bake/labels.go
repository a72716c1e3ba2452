package bake

import (
	"context"

	"trueup/internal/host"
)

// labelImage gives an image that uses SELinux the labels that its packages, commands and our own records
// lack, since no kernel with its policy was there when they were made.
func (b *baker) labelImage() {
	h := host.Machine{Image: true}.NewReader()
	defer h.Close()
	booted, _ := h.Exists("/run/systemd/system") // if we cannot look, it is not the image's systemd
	isLabelled := booted && host.KernelSELinuxMode() != "disabled"
	if b.Settings.Plan || h.SELinux().Mode == "disabled" || isLabelled {
		return
	}
	search := host.LabelSearch{Root: "/", Recursive: true, OnlyUnlabelled: true}
	err := host.NewWriter(h, host.Unjournalled{}).Relabel(context.Background(), search)
	if err == nil && !host.KernelLabelsFiles() {
		return
	}
	if err := host.RelabelAtBoot(); err != nil {
		b.outcome.Report.Fail("Cannot label the image for SELinux", err)
		b.outcome.Report.Conclude()
	}
}
