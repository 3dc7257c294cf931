burnish_folder(export USES train)
burnish_precompile(burnish_export)
