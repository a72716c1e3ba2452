package states

import (
	"context"
	"fmt"
	"os"
	"slices"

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
	carry := imagesToContainerd
	if s.chain().Runtime.OnDocker() {
		socket = s.memo.From.Runtime.Socket
		carry = imagesToDocker
	}
	d, err := containerd.Find(ctx, s.host)
	if err != nil {
		return err
	}
	store, err := d.Store(ctx, socket)
	if err != nil {
		return err
	}
	return carry(ctx, dockerd, store)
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
