burnish_folder(method USES train objective serve)
burnish_precompile(burnish_method)
burnish_embed_python(burnish_method
  bootstrap errors values loading rewards schemas lanes tools rollout host worker math_verify)
