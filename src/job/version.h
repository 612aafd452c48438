/*
 * The library, the catalog and every shard must be of one release.
 */
#ifndef CURATE_VERSION_H
#define CURATE_VERSION_H

extern void check_catalog_version(int level);

#endif
