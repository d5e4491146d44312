//go:build !node

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/distribution/reference"
	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
)

func newImageCommand() *cobra.Command {
	return newGroupCommand("image", "Put container images on the nodes",
		newImageListCommand(), newImagePullCommand(), newImageImportCommand(), newImageRemoveCommand(), newImagePlatformsCommand())
}

// imageArgument refuses what is not an image's name before any node is asked.
func imageArgument(cmd *cobra.Command, args []string) error {
	if err := cobra.ExactArgs(1)(cmd, args); err != nil {
		return err
	}
	if _, err := reference.ParseDockerRef(args[0]); err != nil {
		return fmt.Errorf("%q is not an image's name: %w", args[0], err)
	}
	return nil
}

func newImagePullCommand() *cobra.Command {
	var where target
	cmd := &cobra.Command{
		Use:     "pull REF",
		Short:   "Have every node pull its own platform of an image",
		Long:    "Have every node pull its own platform of an image. A node for which the image has none says so; that is a failure only if it is true of all.",
		Example: "  nodeinit image pull nginx:1.29 --seed ./home",
		Args:    imageArgument,
		RunE: func(cmd *cobra.Command, args []string) error {
			return loadOnEveryNode(cmd, where, failsIfOff, func(ctx context.Context, client *api.Client, host string, report func(api.Progress)) ([]api.Image, error) {
				image, err := client.PullImage(ctx, host, args[0], report)
				return []api.Image{image}, err
			})
		},
	}
	where.addFlags(cmd)
	return cmd
}

func newImageImportCommand() *cobra.Command {
	var where target
	var name string
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Load an OCI or Docker archive on every node",
		Long: "Load an OCI archive, or the output of `docker save`, on every node. It may be compressed with gzip or zstd. " +
			"Each node takes its own platform, and keeps it until `nodeinit image remove`. Nodes that come later fetch it from the others.",
		Example: "  docker save -o app.tar registry.example.net/app:1\n  nodeinit image import app.tar --seed ./home",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if name != "" {
				if err := imageArgument(cmd, []string{name}); err != nil {
					return usageError{err}
				}
			}
			// Opening a named pipe would wait for its writer.
			info, err := os.Stat(args[0])
			if err != nil {
				return err
			}
			if !info.Mode().IsRegular() {
				return fmt.Errorf("%s is not a plain file, which is needed to send it to each node", args[0])
			}
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			if named, err := api.CheckImageArchive(interruptible{cmd.Context(), file}, info.Size()); err != nil {
				return fmt.Errorf("%s: %w", args[0], cmp.Or(cmd.Context().Err(), err))
			} else if !named && name == "" {
				return fmt.Errorf("%s names no image: give it one with --name", args[0])
			}
			return loadOnEveryNode(cmd, where, catchesUpIfOff, func(ctx context.Context, client *api.Client, host string, report func(api.Progress)) ([]api.Image, error) {
				return client.ImportImages(ctx, host, io.NewSectionReader(file, 0, info.Size()), name, func(p api.Progress) {
					p.Total = info.Size()
					report(p)
				})
			})
		},
	}
	where.addFlags(cmd)
	cmd.Flags().StringVar(&name, "name", "", "the name to give the archive's one image, instead of its own")
	return cmd
}

// interruptible lets Ctrl-C end the check of a large compressed file.
type interruptible struct {
	ctx  context.Context
	file io.ReaderAt
}

func (i interruptible) ReadAt(p []byte, offset int64) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.file.ReadAt(p, offset)
}

// loadOnEveryNode also fails for an image that no node could take.
func loadOnEveryNode(cmd *cobra.Command, where target, off ifOff, load nodeJob[[]api.Image]) error {
	results, err := onEveryNode(cmd, where, off, load, func(images []api.Image) (lines []string) {
		for _, image := range images {
			if image.Skipped != "" {
				lines = append(lines, "skipped: "+image.Skipped)
			} else {
				lines = append(lines, image.Name+" for "+image.Platform)
			}
		}
		return lines
	})
	if err != nil {
		return err
	}
	taken := map[string]bool{}
	for _, images := range results {
		for _, image := range images {
			taken[image.Name] = taken[image.Name] || image.Skipped == ""
		}
	}
	for _, image := range results[0] {
		if !taken[image.Name] {
			return fmt.Errorf("no node can run %s", image.Name)
		}
	}
	return nil
}

func newImageRemoveCommand() *cobra.Command {
	var where target
	cmd := &cobra.Command{
		Use:     "remove REF",
		Short:   "Take an image from every node",
		Long:    "Take an image's name and pin from every node. Running containers go on, and the kubelet frees the space when it needs it.",
		Example: "  nodeinit image remove registry.example.net/app:1 --seed ./home",
		Args:    imageArgument,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := where.connect(cmd.Context())
			if err == nil {
				_, err = askLeader(cmd.Context(), &c, func(ctx context.Context, leader string) (none struct{}, _ error) {
					return none, c.ForgetImage(ctx, leader, args[0])
				})
			}
			if err != nil {
				return err
			}
			_, err = onEveryNode(cmd, where, catchesUpIfOff, func(ctx context.Context, client *api.Client, host string, _ func(api.Progress)) (bool, error) {
				return client.RemoveImage(ctx, host, args[0])
			}, func(had bool) []string {
				return []string{map[bool]string{true: "removed", false: "did not have it"}[had]}
			})
			return err
		},
	}
	where.addFlags(cmd)
	return cmd
}

func newImagePlatformsCommand() *cobra.Command {
	var where target
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "platforms REF",
		Short:   "List the platforms that an image is built for",
		Long:    "List the platforms that an image is built for. A node asks the registry, with its mirrors and logins, or else reads its own copy.",
		Example: "  nodeinit image platforms nginx:1.29 --seed ./home",
		Args:    imageArgument,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := where.connect(cmd.Context())
			if err != nil {
				return err
			}
			names, err := c.ImagePlatforms(cmd.Context(), c.host, args[0])
			if err != nil {
				return err
			}
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(names)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.Join(names, "\n"))
			return err
		},
	}
	where.addFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON list")
	return cmd
}
