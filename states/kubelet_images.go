package states

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/distribution/reference"

	"trueup/internal/clients/containerd"
	"trueup/internal/clients/cri"
	"trueup/internal/clients/docker"
	"trueup/internal/clients/kubelet"
	"trueup/internal/event"
	"trueup/internal/host"
)

// carriesImages reports whether the switch is between Docker and containerd, which share no images.
func (s *runtimeSwitch) carriesImages() bool {
	from := s.memo.From.Runtime
	to := s.chain().Runtime
	return (from.OnDocker() && to.Name == kubelet.Containerd) || (from.Name == kubelet.Containerd && to.OnDocker())
}

// carryImages gives the new runtime the images of the pods. A node that can pull does without, so a failure only warns.
func (s *runtimeSwitch) carryImages(ctx context.Context, _ *host.Writer) error {
	if err := s.copyImages(ctx); err != nil {
		event.Warn(ctx, "The pods' images must be pulled again", fmt.Sprintf("They could not be copied: %v", err))
	}
	return nil
}

func (s *runtimeSwitch) copyImages(ctx context.Context) error {
	dockerd, err := docker.Dial(ctx, s.host, s.kubelet.DockerSocket())
	if err != nil {
		return err
	}
	socket := s.chain().Runtime.Socket
	if s.chain().Runtime.OnDocker() {
		socket = s.memo.From.Runtime.Socket
	}
	d, err := containerd.Find(ctx, s.host)
	if err != nil {
		return err
	}
	store, err := d.Store(ctx, socket)
	if err != nil {
		return err
	}
	if s.chain().Runtime.OnDocker() {
		return imagesToDocker(ctx, dockerd, store)
	}
	if err := imagesToContainerd(ctx, dockerd, store); err != nil {
		return err
	}
	return supplySandboxImage(ctx, dockerd, store, d.Effective(ctx).Get(containerd.SandboxImage))
}

// supplySandboxImage has containerd pull its sandbox image. If it cannot, Docker's stands in under that name.
func supplySandboxImage(ctx context.Context, from *docker.Client, to containerd.Store, name string) error {
	inDocker, err := from.SandboxImage(ctx)
	if err != nil || inDocker == "" {
		return err
	}
	old, oldErr := reference.ParseDockerRef(inDocker)
	wanted, wantedErr := reference.ParseDockerRef(name)
	images, err := to.List(ctx)
	if err := errors.Join(oldErr, wantedErr, err); err != nil || images[wanted.String()].Digest != "" {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	failure := to.Pull(limited, wanted.String())
	if failure == nil {
		return nil
	}
	event.Warn(ctx, fmt.Sprintf("%s stands in for %s", old, wanted), fmt.Sprintf("That sandbox image could not be pulled: %v", failure))
	return to.Tag(ctx, old.String(), wanted.String())
}

// imagesToContainerd also replaces a tag that containerd has, since the pods have run on Docker's.
func imagesToContainerd(ctx context.Context, from *docker.Client, to containerd.Store) error {
	tags, err := from.TagsOfPods(ctx)
	if err != nil || len(tags) == 0 {
		return err
	}
	return withScratchFile(ctx, func(f *os.File) error {
		if err := from.Save(ctx, f, tags); err != nil {
			return err
		}
		_, err := to.Import(ctx, f.Name(), "")
		return err
	})
}

// imagesToDocker leaves the tags that Docker has, which its other containers may be started from.
func imagesToDocker(ctx context.Context, to *docker.Client, from containerd.Store) error {
	tags, err := tagsOfPods(ctx, from)
	if err != nil {
		return err
	}
	had, err := to.Tags(ctx)
	tags = slices.DeleteFunc(tags, func(tag string) bool {
		named, err := reference.ParseDockerRef(tag)
		return err != nil || slices.Contains(had, reference.FamiliarString(named))
	})
	if err != nil || len(tags) == 0 {
		return err
	}
	return withScratchFile(ctx, func(f *os.File) error {
		if err := from.Export(ctx, f.Name(), tags); err != nil {
			return err
		}
		return to.Load(ctx, f)
	})
}

func tagsOfPods(ctx context.Context, store containerd.Store) (all []string, _ error) {
	names, err := store.InUse(ctx)
	if err != nil {
		return nil, err
	}
	client, err := cri.Dial(ctx, store.Socket)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	for _, name := range names {
		tags, err := client.Tags(ctx, name)
		if err != nil {
			return nil, err
		}
		all = append(all, tags...)
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}
