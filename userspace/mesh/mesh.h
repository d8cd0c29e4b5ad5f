// SPDX-License-Identifier: MIT
// What meshes and their layouts hold, for the files of this folder.
#ifndef VTPU_MESH_MESH_H
#define VTPU_MESH_MESH_H

#include <vtpu/mesh.h>

struct mesh_dimension {
    const char *name;
    uint32_t size;
};

// A position is a device's place in the mesh, counted in row-major order. The mesh of a single
// device has one position and no dimensions. The empty mesh has neither.
struct vtpu_mesh {
    char *text;              // the mesh in its long form
    char *words;             // the given text, cut into the strings below
    const char *device_type; // "" if no device is named
    size_t rank;
    struct mesh_dimension dimensions[VTPU_MESH_MAX_RANK];
    size_t size;
    uint32_t *chips; // for each position
};

// A split says how one dimension of an array is divided. It is the index of a dimension of the
// mesh, or one of these.
enum {
    LAYOUT_UNSHARDED = -1,
    LAYOUT_ANY = -2,
    LAYOUT_MATCH = -3,
};

struct vtpu_mesh_layout {
    char *text;
    vtpu_mesh *mesh;
    bool any_rank; // The layout has no splits: the whole array is on one device, or on none.
    size_t rank;
    int splits[VTPU_MAX_RANK];
};

// Whether a layout gives this word a meaning of its own, so that it cannot name a dimension.
bool layout_word_is_reserved(const char *word);

// The split of that dimension, for an array that fits the layout.
int layout_split(const vtpu_mesh_layout *layout, int dimension);

// The coordinate of a position along one of the mesh's dimensions.
uint32_t mesh_coordinate(const vtpu_mesh *mesh, size_t position, size_t dimension);

#endif
